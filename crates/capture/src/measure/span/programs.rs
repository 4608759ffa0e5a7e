//! The programs that begin and end spans, and those that see who holds a lock.

use kflame_filter::{Bound, Expression, Probe, Query};
use kflame_kernel::{Kernel, Site};

use super::{SpanHook, SpanPart};
use crate::attach::{Code, Programs, Refusal, Role};
use crate::bpf::Placeholder;
use crate::bpf::types::limit;
use crate::error::Error;
use crate::options::Progress;
use crate::sites::{HitPrograms, Selection, Splits};

pub(super) const SPARE: &str = "kflame_spare";

pub(super) struct SpanPrograms {
    pub selection: Selection,
    /// By hook
    pub parts: Vec<SpanPart>,
}

impl SpanPrograms {
    pub fn new(
        kernel: &Kernel,
        hooks: &[SpanHook],
        by: &[Expression],
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let no_weight: Expression = "0".parse()?;
        let query = |hook: &SpanHook| {
            let by = if hook.part < SpanPart::Ends { by } else { &[] };
            let weight = hook.weight.as_ref().unwrap_or(&no_weight);
            match hook.part < SpanPart::Unlocks {
                true => Query {
                    operands: [weight].into_iter().chain(&hook.key).cloned().collect(),
                    ..Splits::query(hook.filter.as_ref(), by)
                },
                false => Query::default(),
            }
        };
        let refusal = |hook: &SpanHook, reasons: &str| Error::Hook {
            site: hook.site.to_string(),
            reasons: reasons.into(),
        };
        if let Some(hook) = hooks
            .iter()
            .find(|it| it.key.len() > limit::MAX_KEY_WORDS.0 as usize)
        {
            return Err(refusal(
                hook,
                "a key has at most four values\n  combine some, as in `a << 32 | b`",
            ));
        }
        let queries: Vec<_> = hooks.iter().map(query).collect();
        let selection = Selection::new(
            kernel,
            hooks.iter().map(|it| &it.site).zip(&queries),
            progress,
        )?;
        let parts: Vec<_> = selection.places.iter().map(|&it| hooks[it].part).collect();
        let is_served = |part| parts.contains(&part) || part > SpanPart::Ends;
        if let Some(hook) = hooks.iter().find(|it| !is_served(it.part)) {
            let reasons = "the expressions fit none of that glob's matches\n  `kflame list -v` shows their names and types";
            return Err(refusal(hook, reasons));
        }
        let places = || selection.sites.iter().zip(&selection.bounds).zip(&parts);
        let of = |part| {
            places()
                .filter(move |it| *it.1 == part)
                .map(|((site, bound), _)| (site.to_string(), bound.at_return()))
        };
        let ends: Vec<_> = of(SpanPart::Ends).collect();
        if let Some((site, _)) = of(SpanPart::Begins).find(|it| ends.contains(it)) {
            let reasons = "a span cannot begin and end at the same moment\n  `kflame cost` times a function from its entry to its return".into();
            return Err(Error::Hook { site, reasons });
        }
        Ok(Self { selection, parts })
    }

    /// For each hook, the query that its values come from. A lock's holder has its waiters'.
    pub fn bounds_of_values(&self) -> impl Iterator<Item = &Bound> {
        let of = |(hook, &part)| {
            &self.selection.bounds[if part >= SpanPart::Unlocks { 0 } else { hook }]
        };
        self.parts.iter().enumerate().map(of)
    }

    fn hits(&self) -> HitPrograms<'_> {
        HitPrograms {
            selection: &self.selection,
            takes_stacks: true,
        }
    }
}

impl Programs for SpanPrograms {
    fn sites(&self) -> &[Site] {
        &self.selection.sites
    }

    fn template(&self, hook: usize, role: Role) -> Option<&'static str> {
        let is_possible = self.parts[hook] < SpanPart::Unlocks || role == Role::Entry;
        self.hits().template(hook, role).filter(|_| is_possible)
    }

    fn code(&self, hook: usize, role: Role) -> Result<Code, Refusal> {
        let code = match self.parts[hook] < SpanPart::Unlocks {
            true => self.hits().code(hook, role)?,
            false => {
                let values = self.selection.bounds[0].values(Probe::RawTracepoint)?;
                Code::default().with(Placeholder::Values, values)
            }
        };
        Ok(code.with_constant(Placeholder::Part, self.parts[hook] as u32))
    }

    fn may_miss(&self, hook: usize) -> bool {
        self.parts[hook] == SpanPart::Ticks
    }

    fn value_bytes(&self) -> usize {
        self.selection.value_bytes()
    }

    fn save_arguments(&self) -> bool {
        self.selection.saves_arguments
    }

    fn unwind(&self) -> bool {
        true
    }
}

/// Two more programs on each hook that ends spans, of a kind that has a recursion guard for each.
pub(super) struct Spares<'a> {
    programs: &'a SpanPrograms,
    sites: Vec<Site>,
    originals: Vec<usize>,
}

impl<'a> Spares<'a> {
    pub fn of(programs: &'a SpanPrograms) -> Self {
        let is_end =
            |&it: &usize| matches!(programs.parts[it], SpanPart::Ends | SpanPart::EndsMany);
        let ends = (0..programs.parts.len()).filter(is_end);
        let originals: Vec<_> = ends.flat_map(|hook| [hook; 2]).collect();
        let optional = |&hook: &usize| {
            let mut site = programs.sites()[hook].clone();
            match &mut site {
                Site::Function(it) => it.by_glob = true,
                Site::Tracepoint(it) => it.by_glob = true,
            }
            site
        };
        Self {
            programs,
            sites: originals.iter().map(optional).collect(),
            originals,
        }
    }
}

impl Programs for Spares<'_> {
    fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn template(&self, hook: usize, role: Role) -> Option<&'static str> {
        let original = self.programs.template(self.originals[hook], role);
        original.and(matches!(role, Role::RawTracepoint | Role::Fentry).then_some(SPARE))
    }

    fn code(&self, hook: usize, role: Role) -> Result<Code, Refusal> {
        self.programs.code(self.originals[hook], role)
    }
}

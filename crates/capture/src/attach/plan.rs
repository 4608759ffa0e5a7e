//! Gives each site the best kind of hook that really attaches.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kflame_kernel::{Kernel, Site};
use rustc_hash::FxHashMap;

use super::attacher::{Attacher, Request};
use super::kinds::{self, Flaw, Kind};
use super::refusal::Refusal;
use crate::error::Error;
use crate::options::{Backend, Progress};

const LONGEST_WAIT: Duration = Duration::from_secs(120);
const BATCHES_TIMED_FOR_ESTIMATE: usize = 8;

/// One attempt to attach everything.
pub(super) struct Plan<'a> {
    pub attacher: Attacher<'a>,
    /// For each site; `None` if it would not attach.
    pub backends: Vec<Option<Backend>>,
    /// How the kinds that were used can lose calls.
    pub flaws: Vec<(Backend, Flaw)>,
    pub refusals: BTreeMap<usize, Vec<(Backend, Refusal)>>,
    sites: &'a [Site],
    force: bool,
    progress: &'a mut dyn Progress,
    done: usize,
    /// Why the kind that is being tried serves no site at all.
    unavailable: Option<Refusal>,
}

impl<'a> Plan<'a> {
    pub fn carry_out(
        attacher: Attacher<'a>,
        force: bool,
        progress: &'a mut dyn Progress,
    ) -> Result<Self, Error> {
        let request = attacher.request;
        let sites = request.programs.sites();
        let mut plan = Self {
            attacher,
            backends: vec![None; sites.len()],
            flaws: Vec::new(),
            refusals: BTreeMap::new(),
            sites,
            force,
            progress,
            done: 0,
            unavailable: None,
        };
        for kind in kinds::in_order(request) {
            let done_before = plan.done;
            plan.try_kind(kind)?;
            if plan.done > done_before {
                let flaws = kind
                    .flaws(request)
                    .into_iter()
                    .filter(|it| it.loses_calls());
                plan.flaws.extend(flaws.map(|flaw| (kind.backend(), flaw)));
            }
        }
        Ok(plan)
    }

    fn try_kind(&mut self, kind: &dyn Kind) -> Result<(), Error> {
        let request = self.attacher.request;
        let is_due =
            |&hook: &usize| self.backends[hook].is_none() && kinds::serves(kind, request, hook);
        let hooks: Vec<usize> = (0..self.sites.len()).filter(is_due).collect();
        let batches = batches(kind, request, &hooks);
        self.unavailable = request.function_hook_refusal(kind.backend());
        let (started, mut attached) = (Instant::now(), 0);
        for (tried, batch) in batches.iter().enumerate() {
            let done_before = self.done;
            self.try_batch(kind, batch)?;
            if self.done == done_before {
                continue;
            }
            attached += 1;
            if attached == BATCHES_TIMED_FOR_ESTIMATE && !self.force {
                // Detaching waits for the kernel as long as attaching does.
                let estimate = started.elapsed() * 2 * batches.len() as u32 / (tried as u32 + 1);
                if estimate > LONGEST_WAIT {
                    let sites = hooks.len();
                    return Err(Error::TooSlow { sites, estimate });
                }
            }
        }
        Ok(())
    }

    /// One bad function fails a whole batch, so a failed batch is halved until it stands alone.
    fn try_batch(&mut self, kind: &dyn Kind, hooks: &[usize]) -> Result<(), Error> {
        let result = match &self.unavailable {
            Some(refusal) => Err(refusal.clone()),
            None => kind.attach(&mut self.attacher, hooks),
        };
        // Among many sites, an error that sounds general may be about just one.
        if self.done == 0 && kind.backend() != Backend::Tracepoint {
            self.unavailable = result.clone().err().filter(|it| it.whole_backend);
        }
        match result {
            Err(refusal) if hooks.len() > 1 && !refusal.whole_backend => {
                let (low, high) = hooks.split_at(hooks.len() / 2);
                self.try_batch(kind, low)?;
                self.try_batch(kind, high)
            }
            result => self.record(kind.backend(), hooks, result),
        }
    }

    fn record(
        &mut self,
        backend: Backend,
        hooks: &[usize],
        result: Result<(), Refusal>,
    ) -> Result<(), Error> {
        for &hook in hooks {
            if let Err(refusal) = &result {
                let refusals = self.refusals.entry(hook).or_default();
                let is_said =
                    |(by, it): &(_, Refusal)| (*by, &it.reason) == (backend, &refusal.reason);
                if !refusal.reason.is_empty() && !refusals.iter().any(is_said) {
                    refusals.push((backend, refusal.clone()));
                }
            } else {
                self.refusals.remove(&hook);
                self.backends[hook] = Some(backend);
                self.done += 1;
            }
        }
        self.progress.attaching(self.done, self.sites.len());
        match self.progress.cancelled() {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    /// A site that was asked for by name must attach. A glob needs only one of its own to.
    pub fn report_refusals(&mut self, kernel: &Kernel, forced: bool) -> Result<(), Error> {
        let mut refused = self.refusals.iter();
        let Some((&first, why)) = refused.clone().next() else {
            return Ok(());
        };
        let fatal = refused.find(|&(&hook, _)| self.done == 0 || !self.sites[hook].by_glob());
        if let Some((&hook, refusals)) = fatal {
            return Err(explain(kernel, &self.sites[hook], refusals, forced));
        }
        let why = why
            .first()
            .map(|(backend, it)| format!(" ({backend}: {})", it.reason));
        self.progress.note(&format!(
            "skipped {} of {} matches that would not attach, such as `{}`{}",
            self.refusals.len(),
            self.sites.len(),
            self.sites[first],
            why.unwrap_or_default()
        ));
        Ok(())
    }
}

/// Parts hooks into those that can be attached together.
fn batches(kind: &dyn Kind, request: &Request<'_>, hooks: &[usize]) -> Vec<Vec<usize>> {
    if !kind.takes_batches() {
        return hooks.iter().map(|&hook| vec![hook]).collect();
    }
    let mut batches = FxHashMap::<Vec<_>, Vec<usize>>::default();
    for &hook in hooks {
        let program = |role| (role, request.programs.code(hook, role).ok());
        let programs = request.roles_of(kind.roles(), hook).map(program).collect();
        batches.entry(programs).or_default().push(hook);
    }
    let mut batches: Vec<_> = batches.into_values().collect();
    batches.sort_unstable();
    batches
}

fn explain(kernel: &Kernel, site: &Site, refusals: &[(Backend, Refusal)], forced: bool) -> Error {
    let lines: Vec<_> = refusals
        .iter()
        .map(|(backend, refusal)| format!("  {backend}: {}", refusal.reason))
        .collect();
    let lines = lines.join("\n");
    let (cause, next_step) = match site {
        Site::Function(_) if !forced && refusals.iter().all(|(_, it)| it.whole_backend) => {
            return Error::NoFunctionHooks {
                site: site.to_string(),
                reasons: lines,
            };
        }
        Site::Function(function) if kernel.is_traceable(function) == Some(false) => (
            "the kernel was built with no hook in this function, or has freed it",
            "hook one of its callers or callees; `kflame list` shows what can be hooked",
        ),
        Site::Function(_) if forced => (
            "that backend will not attach",
            "leave --backend out, and kflame takes one that does",
        ),
        _ => (
            "the kernel refuses it",
            "`kflame doctor` shows what this kernel allows",
        ),
    };
    Error::Hook {
        site: site.to_string(),
        reasons: format!("{cause}\n{lines}\n  {next_step}"),
    }
}

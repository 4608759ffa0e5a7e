//! kflame's own programs, which keep track of tasks, work and modules.

use kflame_filter::Insn;
use kflame_kernel::{Function, Kernel, Site, Tracepoint};
use kflame_profile::text::counted;

use super::hooks::Hooks;
use super::programs::{Programs, Role};
use super::prologue::Code;
use super::refusal::Refusal;
use crate::bpf::{Loaded, Placeholder};
use crate::error::Error;
use crate::options::{HookOptions, Silent};

pub(crate) struct Helper {
    sites: Vec<Site>,
    templates: Vec<(Role, &'static str)>,
    code: Code,
    /// What is wrong with the result if it is skipped.
    harm: &'static str,
}

impl Helper {
    /// For a tracepoint that fires with preemption off, or too seldom to meet itself.
    pub fn new(tracepoint: &str, template: &'static str, harm: &'static str) -> Self {
        let tracepoint = Tracepoint {
            category: String::new(),
            name: tracepoint.into(),
            id: None,
            module: None,
            by_glob: false,
        };
        Self {
            sites: vec![Site::Tracepoint(tracepoint)],
            templates: vec![(Role::RawTracepoint, template)],
            code: Code::default(),
            harm,
        }
    }

    /// A kprobe on each of these functions of the kernel proper.
    pub fn on_functions(names: &[&str], template: &'static str, harm: &'static str) -> Self {
        let function = |&name: &&str| Function {
            name: name.into(),
            unique_name: true,
            ..Function::default()
        };
        Self {
            sites: names.iter().map(function).map(Site::Function).collect(),
            templates: vec![(Role::Entry, template)],
            code: Code::default(),
            harm,
        }
    }

    /// For any other tracepoint, with the second template that `ON_TRACEPOINT` defines.
    pub fn or_iterator(mut self, template: &'static str) -> Self {
        self.templates.push((Role::Iterator, template));
        self
    }

    pub fn with_filter(self, filter: Option<Vec<Insn>>) -> Self {
        let code = self.code.with(Placeholder::Filter, filter);
        Self { code, ..self }
    }

    pub fn with_part(self, part: u32) -> Self {
        let code = self.code.with_constant(Placeholder::Part, part);
        Self { code, ..self }
    }

    /// These tell the programs that addresses may have become other code's.
    pub fn for_modules(kernel: &Kernel) -> Result<Vec<Self>, Error> {
        const HARM: &str = "frames may have the names of a module that was unloaded";
        Ok(match kernel.btf()?.typedef("btf_trace_module_load") {
            Some(_) => vec![
                Self::new("module_load", "kflame_load", HARM),
                Self::new("module_free", "kflame_unload", HARM),
            ],
            None => Vec::new(),
        })
    }

    pub fn attach(&self, kernel: &Kernel, object: &Loaded) -> Result<Hooks, Error> {
        Hooks::attach(kernel, object, self, &HookOptions::default(), &mut Silent)
    }
}

impl Programs for Helper {
    fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn template(&self, _: usize, role: Role) -> Option<&'static str> {
        self.templates.iter().find(|it| it.0 == role).map(|it| it.1)
    }

    fn code(&self, _: usize, _: Role) -> Result<Code, Refusal> {
        Ok(self.code.clone())
    }
}

/// Attached. Dropping them detaches.
#[derive(Default)]
pub(crate) struct Helpers(Vec<(Helper, Hooks)>);

impl Helpers {
    pub fn attach(kernel: &Kernel, object: &Loaded, helpers: Vec<Helper>) -> Result<Self, Error> {
        let attach = |helper: Helper| helper.attach(kernel, object).map(|hooks| (helper, hooks));
        helpers
            .into_iter()
            .map(attach)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn count_misses_from_now(&mut self) {
        self.0
            .iter_mut()
            .for_each(|(_, hooks)| hooks.count_misses_from_now());
    }

    pub fn missed(&self) -> u64 {
        self.0.iter().filter_map(|(_, hooks)| hooks.missed()).sum()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(helper, hooks)| {
            let times = counted(hooks.missed().filter(|&it| it > 0)?, "time");
            let (site, harm) = (&helper.sites[0], helper.harm);
            let advice = hooks.inexactness();
            let advice = advice.unwrap_or_else(|| "stop other BPF tools, and run again".into());
            Some(format!(
                "the kernel skipped kflame's program on {site} {times}, so {harm}\n  {advice}"
            ))
        })
    }
}

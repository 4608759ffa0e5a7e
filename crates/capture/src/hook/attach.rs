//! How each backend loads its program and attaches it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use kflame_kernel::{Function, Kernel, Site, Tracepoint};
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashMap;

use super::link::{self, Attachments};
use super::prologue::{HookNumber, prologue};
use crate::bpf::{LoadError, LoadTarget, Loaded};
use crate::error::describe;
use crate::options::Backend;

const FENTRY: &str = "kflame_fentry";
const KPROBE: &str = "kflame_kprobe";
const RAW_TRACEPOINT: &str = "kflame_raw_tp";
const TRACE_EVENT: &str = "kflame_event";
pub(crate) const TEMPLATES_FOR_FUNCTIONS: [&str; 2] = [FENTRY, KPROBE];
pub(crate) const TEMPLATES_FOR_TRACEPOINTS: [&str; 2] = [RAW_TRACEPOINT, TRACE_EVENT];

/// The kernel's own "not supported", which has no name in user space.
const ENOTSUPP: i32 = 524;
/// From this version on, the kernel counts the calls that kprobes and trace events miss.
const COUNTS_ALL_MISSES: (u32, u32) = (6, 7);

/// Why a backend did not attach.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub reason: String,
    /// It would refuse any other site as well.
    pub whole_backend: bool,
}

impl Refusal {
    fn of_site(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            whole_backend: false,
        }
    }

    fn of_backend(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            whole_backend: true,
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EPERM) => Self::of_backend("the kernel's policy forbids it"),
            Some(libc::EOPNOTSUPP | ENOTSUPP) => Self::of_backend("this kernel lacks it"),
            Some(libc::EBUSY) => Self::of_site("another tracer or a live patch holds the function"),
            Some(libc::E2BIG) => Self::of_site("too many programs are attached there already"),
            _ => Self::of_site(describe(&error)),
        }
    }
}

impl From<LoadError> for Refusal {
    fn from(LoadError { cause, log }: LoadError) -> Self {
        match log.is_empty() {
            true => cause.into(),
            false => Self::of_site(format!("the verifier says: {}", log.join("\n    "))),
        }
    }
}

pub(super) struct Attacher<'a> {
    kernel: &'a Kernel,
    object: &'a Loaded,
    sites: &'a [Site],
    /// Programs that serve many hooks, by template and attach type.
    shared: FxHashMap<(&'static str, u32), Result<Arc<OwnedFd>, Refusal>>,
    unavailable: Vec<(Backend, Refusal)>,
    attachments: Attachments,
}

impl<'a> Attacher<'a> {
    pub fn new(kernel: &'a Kernel, object: &'a Loaded, sites: &'a [Site]) -> Self {
        link::allow_descriptors(sites.len() * 3);
        Self {
            kernel,
            object,
            sites,
            shared: FxHashMap::default(),
            unavailable: Vec::new(),
            attachments: Attachments::default(),
        }
    }

    pub fn finish(self) -> Attachments {
        self.attachments
    }

    /// Only kprobe-multi takes more than one hook at a time.
    pub fn attach(&mut self, backend: Backend, hooks: &[usize]) -> Result<(), Refusal> {
        if let Some((_, refusal)) = self.unavailable.iter().find(|(it, _)| *it == backend) {
            return Err(refusal.clone());
        }
        let hook = hooks[0] as u32;
        // With ftrace off, a kprobe attaches and then never fires.
        let ftrace_off = self.kernel.environment().ftrace_problem();
        let result = match (&self.sites[hooks[0]], backend, ftrace_off) {
            (Site::Tracepoint(tracepoint), ..) => self.tracepoint(tracepoint, hook),
            (.., Some(problem)) => Err(Refusal::of_backend(format!(
                "{}; {}",
                problem.cause, problem.fix
            ))),
            (Site::Function(function), Backend::Fentry, _) => self.fentry(function, hook),
            (Site::Function(_), Backend::KprobeMulti, _) => self.kprobe_multi(hooks),
            (Site::Function(function), ..) => self.kprobe(function, hook),
        };
        // Among many sites, an error that sounds general may be about just one.
        if let Err(refusal) = &result
            && refusal.whole_backend
            && self.attachments.is_empty()
            && backend != Backend::Tracepoint
        {
            self.unavailable.push((backend, refusal.clone()));
        }
        result
    }

    fn fentry(&mut self, function: &Function, hook: u32) -> Result<(), Refusal> {
        let Some(btf) = self.kernel.function_btf(function) else {
            return Err(Refusal::of_site(match function.unique_name {
                true => "it needs BTF for the function, and the kernel has none",
                false => "it cannot tell functions of one name apart",
            }));
        };
        let module_btf = btf.module.map(|module| self.kernel.module_btf_fd(&module));
        let module_btf = module_btf.transpose()?;
        let target = LoadTarget {
            program_type: sys::BPF_PROG_TYPE_TRACING,
            attach_type: sys::BPF_TRACE_FENTRY,
            btf_id: btf.id,
            module_btf: module_btf.as_ref().map(AsFd::as_fd),
        };
        let template = self.object.template(FENTRY);
        let program = Arc::new(template.load(&prologue(HookNumber::Constant(hook)), target)?);
        let link = link::raw_tracepoint(&program, None)?;
        self.attachments.add(program, link, true);
        Ok(())
    }

    fn kprobe(&mut self, function: &Function, hook: u32) -> Result<(), Refusal> {
        let source = link::kprobe_source();
        let source = source.ok_or_else(|| Refusal::of_backend("this kernel lacks it"))?;
        let program = self.shared_program(KPROBE, sys::BPF_PROG_TYPE_KPROBE, 0)?;
        let link = link::kprobe(&program, source, function, hook)?;
        self.attachments
            .add(program, link, self.counts_all_misses());
        Ok(())
    }

    fn kprobe_multi(&mut self, hooks: &[usize]) -> Result<(), Refusal> {
        if !self
            .kernel
            .btf()
            .is_ok_and(|btf| btf.function("register_fprobe").is_some())
        {
            return Err(Refusal::of_backend("this kernel lacks it"));
        }
        let (kind, attach) = (sys::BPF_PROG_TYPE_KPROBE, sys::BPF_TRACE_KPROBE_MULTI);
        let function = |&hook: &usize| match &self.sites[hook] {
            Site::Function(function) => Some((function, hook as u64)),
            Site::Tracepoint(_) => None,
        };
        let functions: Vec<_> = hooks.iter().filter_map(function).collect();
        if functions
            .iter()
            .any(|(it, _)| it.address == 0 && !it.unique_name)
        {
            return Err(Refusal::of_site("it needs the function's address"));
        }
        let program = self.shared_program(KPROBE, kind, attach)?;
        let link = link::kprobe_multi(&program, &functions)?;
        self.attachments
            .add(program, link, self.counts_all_misses());
        Ok(())
    }

    /// A raw tracepoint is cheaper, but some events, such as those of system calls, have none.
    fn tracepoint(&mut self, tracepoint: &Tracepoint, hook: u32) -> Result<(), Refusal> {
        if tracepoint.category != "syscalls" {
            let target = LoadTarget {
                program_type: sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
                ..Default::default()
            };
            let template = self.object.template(RAW_TRACEPOINT);
            let program = Arc::new(template.load(&prologue(HookNumber::Constant(hook)), target)?);
            match link::raw_tracepoint(&program, Some(&tracepoint.name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                link => {
                    return link
                        .map(|link| self.attachments.add(program, link, true))
                        .map_err(Into::into);
                }
            }
        }
        let id = tracepoint.id;
        let id = id.ok_or_else(|| Refusal::of_site("tracefs gives no id for the event"))?;
        let program = self.shared_program(TRACE_EVENT, sys::BPF_PROG_TYPE_TRACEPOINT, 0)?;
        let link = link::trace_event(&program, id, hook)?;
        self.attachments
            .add(program, link, self.counts_all_misses());
        Ok(())
    }

    fn shared_program(
        &mut self,
        template: &'static str,
        program_type: u32,
        attach_type: u32,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let load = || {
            let number = match self.sites.len() {
                1 => HookNumber::Constant(0),
                _ => HookNumber::Cookie,
            };
            let target = LoadTarget {
                program_type,
                attach_type,
                ..Default::default()
            };
            match self
                .object
                .template(template)
                .load(&prologue(number), target)
            {
                Ok(program) => Ok(Arc::new(program)),
                Err(error) => Err(Refusal::of_backend(Refusal::from(error).reason)),
            }
        };
        let entry = self.shared.entry((template, attach_type));
        entry.or_insert_with(load).clone()
    }

    fn counts_all_misses(&self) -> bool {
        self.kernel.version() >= COUNTS_ALL_MISSES
    }
}

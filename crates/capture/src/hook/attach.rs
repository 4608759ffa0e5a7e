//! How each backend loads its program and attaches it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use kflame_filter::Probe;
use kflame_kernel::{Function, Kernel, Problem, Site, Tracepoint};
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashMap;

use super::link::{self, Attachments, When};
use super::prologue::{Code, HookNumber};
use super::refusal::Refusal;
use super::waiting::WaitingProbes;
use crate::bpf::{LoadTarget, Loaded};
use crate::descriptors;
use crate::error::{During, Error};
use crate::options::Backend;
use crate::selection::Selection;

const FENTRY: &str = "kflame_fentry";
const KPROBE: &str = "kflame_kprobe";
const SAVE_ARGUMENTS: &str = "kflame_save";
const RETURN_KPROBE: &str = "kflame_return";
const TIMED_FEXIT: &str = "kflame_fexit";
const TIMED_RETURN_KPROBE: &str = "kflame_leave";
const RAW_TRACEPOINT: &str = "kflame_raw_tp";
const TRACE_EVENT: &str = "kflame_event";
pub(crate) const TEMPLATES: [&str; 8] = [
    TIMED_FEXIT,
    TIMED_RETURN_KPROBE,
    FENTRY,
    KPROBE,
    SAVE_ARGUMENTS,
    RETURN_KPROBE,
    RAW_TRACEPOINT,
    TRACE_EVENT,
];

/// From this version on, the kernel counts the calls that kprobes and trace events miss.
const COUNTS_ALL_MISSES: (u32, u32) = (6, 7);

pub(super) struct Attacher<'a> {
    kernel: &'a Kernel,
    object: &'a Loaded,
    selection: &'a Selection,
    saves_arguments: bool,
    /// Programs that serve many hooks, by template, attach type and generated code.
    shared: FxHashMap<(&'static str, u32, Code), Result<Arc<OwnedFd>, Refusal>>,
    unavailable: Vec<(Backend, Refusal)>,
    attachments: Attachments,
}

impl<'a> Attacher<'a> {
    pub fn new(kernel: &'a Kernel, object: &'a Loaded, selection: &'a Selection) -> Self {
        descriptors::allow_more(selection.sites.len() * 4);
        Self {
            kernel,
            object,
            selection,
            saves_arguments: selection.saves_arguments(),
            shared: FxHashMap::default(),
            unavailable: Vec::new(),
            attachments: Attachments::default(),
        }
    }

    pub fn follow_reloads(&mut self) -> Result<(), Error> {
        let probes = WaitingProbes::open(self.kernel.tracefs()?);
        let probes = probes.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => io::Error::other(Problem::new(
                "writing kprobe_events needs root or CAP_DAC_OVERRIDE",
                "use sudo, or leave --follow-reload out",
            )),
            _ => error,
        });
        self.attachments.waiting = Some(probes.during("define kprobes in tracefs")?);
        Ok(())
    }

    pub fn finish(self) -> Attachments {
        self.attachments
    }

    /// Parts hooks into those that one kprobe-multi program can serve.
    pub fn batches(&self, hooks: &[usize]) -> Vec<Vec<usize>> {
        let mut batches = FxHashMap::<_, Vec<usize>>::default();
        for &hook in hooks {
            batches
                .entry(self.kprobe_programs(hook).ok())
                .or_default()
                .push(hook);
        }
        let mut batches: Vec<_> = batches.into_values().collect();
        batches.sort_unstable();
        batches
    }

    /// Only kprobe-multi takes more than one hook at a time, and they must be of one batch.
    pub fn attach(&mut self, backend: Backend, hooks: &[usize]) -> Result<(), Refusal> {
        if let Some((_, refusal)) = self.unavailable.iter().find(|(it, _)| *it == backend) {
            return Err(refusal.clone());
        }
        let hook = hooks[0] as u32;
        // With ftrace off, a kprobe attaches and then never fires.
        let ftrace_off = self.kernel.environment().ftrace_problem();
        let result = match (&self.selection.sites[hooks[0]], backend, ftrace_off) {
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
        if self.kernel.doubts_prototype(function) {
            return Err(Refusal::of_site(
                "BTF may describe another function of this name, and then it would corrupt the arguments",
            ));
        }
        let module_btf = btf.module.map(|module| self.kernel.module_btf_fd(&module));
        let module_btf = module_btf.transpose()?;
        let bound = &self.selection.bounds[hook as usize];
        let (probe, attach_type) = match bound.at_return() {
            true => (Probe::Fexit, sys::BPF_TRACE_FEXIT),
            false => (Probe::Fentry, sys::BPF_TRACE_FENTRY),
        };
        let target = LoadTarget {
            program_type: sys::BPF_PROG_TYPE_TRACING,
            attach_type,
            btf_id: btf.id,
            module_btf: module_btf.as_ref().map(AsFd::as_fd),
        };
        let mut programs = vec![self.own_program(FENTRY, probe, hook, target)?];
        if self.selection.timed.is_some() {
            let at_exit = LoadTarget {
                attach_type: sys::BPF_TRACE_FEXIT,
                ..target
            };
            let template = self.object.template(TIMED_FEXIT);
            programs.push(Arc::new(Code::default().load(
                template,
                HookNumber::Constant(hook),
                at_exit,
            )?));
        }
        let links = programs
            .iter()
            .map(|program| link::raw_tracepoint(program, None));
        let links: Vec<_> = links.collect::<Result<_, _>>()?;
        for (program, link) in programs.into_iter().zip(links) {
            self.attachments.add(program, link, true);
        }
        Ok(())
    }

    /// In the order of attaching: no return may be seen before its entry could be.
    fn kprobe_programs(&self, hook: usize) -> Result<Vec<(&'static str, Code, When)>, Refusal> {
        let bound = &self.selection.bounds[hook];
        if !bound.at_return() {
            let entry = (KPROBE, self.code(hook, Probe::Kprobe)?, When::Entry);
            let leave = |_| (TIMED_RETURN_KPROBE, Code::default(), When::Return);
            return Ok([entry]
                .into_iter()
                .chain(self.selection.timed.as_ref().map(leave))
                .collect());
        }
        let saver = self
            .saves_arguments
            .then(|| (SAVE_ARGUMENTS, Code::default(), When::Entry));
        let on_return = (RETURN_KPROBE, Code::new(bound, Probe::Saved)?, When::Return);
        Ok(saver.into_iter().chain([on_return]).collect())
    }

    /// Attaches all of a hook's kprobe programs, or none.
    fn attach_kprobes(
        &mut self,
        hook: usize,
        attach_type: u32,
        attach: impl Fn(&OwnedFd, When, Option<&mut WaitingProbes>) -> io::Result<OwnedFd>,
    ) -> Result<(), Refusal> {
        let mut attached = Vec::new();
        for (template, code, when) in self.kprobe_programs(hook)? {
            let program =
                self.shared_program(template, code, sys::BPF_PROG_TYPE_KPROBE, attach_type)?;
            attached.push((
                attach(&program, when, self.attachments.waiting.as_mut())?,
                program,
            ));
        }
        for (link, program) in attached {
            self.attachments
                .add(program, link, self.counts_all_misses());
        }
        Ok(())
    }

    fn kprobe(&mut self, function: &Function, hook: u32) -> Result<(), Refusal> {
        let source = link::kprobe_source();
        let source = source.ok_or_else(|| Refusal::of_backend("this kernel lacks it"))?;
        self.attach_kprobes(hook as usize, 0, |program, when, waiting| {
            match waiting.zip(function.module.as_deref()) {
                Some((waiting, module)) => {
                    link::trace_event(program, waiting.define(module, function, when)?, hook)
                }
                None => link::kprobe(program, source, function, when, hook),
            }
        })
    }

    fn kprobe_multi(&mut self, hooks: &[usize]) -> Result<(), Refusal> {
        if !self
            .kernel
            .btf()
            .is_ok_and(|btf| btf.function("register_fprobe").is_some())
        {
            return Err(Refusal::of_backend("this kernel lacks it"));
        }
        let selection = self.selection;
        let function = |&hook: &usize| match &selection.sites[hook] {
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
        self.attach_kprobes(hooks[0], sys::BPF_TRACE_KPROBE_MULTI, |program, when, _| {
            link::kprobe_multi(program, &functions, when)
        })
    }

    /// A raw tracepoint is cheaper, but has no record, and some events, such as those of system
    /// calls, have no raw tracepoint.
    fn tracepoint(&mut self, tracepoint: &Tracepoint, hook: u32) -> Result<(), Refusal> {
        let bound = &self.selection.bounds[hook as usize];
        if tracepoint.category != "syscalls" && !bound.reads_record() {
            let target = LoadTarget {
                program_type: sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
                ..Default::default()
            };
            let program = self.own_program(RAW_TRACEPOINT, Probe::RawTracepoint, hook, target)?;
            match link::raw_tracepoint(&program, Some(&tracepoint.name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                link => {
                    self.attachments.add(program, link?, true);
                    return Ok(());
                }
            }
        }
        let id = tracepoint.id;
        let id = id.ok_or_else(|| Refusal::of_site("tracefs gives no id for the event"))?;
        let code = Code::new(bound, Probe::TraceEvent)?;
        let program = self.shared_program(TRACE_EVENT, code, sys::BPF_PROG_TYPE_TRACEPOINT, 0)?;
        let link = link::trace_event(&program, id, hook)?;
        self.attachments
            .add(program, link, self.counts_all_misses());
        Ok(())
    }

    fn code(&self, hook: usize, probe: Probe) -> Result<Code, Refusal> {
        let code = Code::new(&self.selection.bounds[hook], probe)?;
        Ok(match &self.selection.timed {
            Some(timed) => code.with_late_filter(timed.in_hard_interrupt.clone()),
            None => code,
        })
    }

    fn own_program(
        &self,
        template: &str,
        probe: Probe,
        hook: u32,
        target: LoadTarget<'_>,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let code = self.code(hook as usize, probe)?;
        let template = self.object.template(template);
        Ok(Arc::new(code.load(
            template,
            HookNumber::Constant(hook),
            target,
        )?))
    }

    fn shared_program(
        &mut self,
        template: &'static str,
        code: Code,
        program_type: u32,
        attach_type: u32,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let load = |(.., code): &(_, _, Code)| {
            let number = match self.selection.sites.len() {
                1 => HookNumber::Constant(0),
                _ => HookNumber::Cookie,
            };
            let target = LoadTarget {
                program_type,
                attach_type,
                ..Default::default()
            };
            Ok(Arc::new(code.load(
                self.object.template(template),
                number,
                target,
            )?))
        };
        let entry = self.shared.entry((template, attach_type, code));
        entry.or_insert_with_key(load).clone()
    }

    fn counts_all_misses(&self) -> bool {
        self.kernel.version() >= COUNTS_ALL_MISSES
    }
}

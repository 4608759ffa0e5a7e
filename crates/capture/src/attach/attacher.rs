//! What every kind of hook works with: the request, and the programs loaded for it.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use kflame_filter::Compiler;
use kflame_kernel::{Function, Kernel, Site};
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashMap;

use super::attachments::Attachments;
use super::programs::{Programs, Role};
use super::prologue::{Code, HookNumber, SessionCalls};
use super::refusal::Refusal;
use crate::bpf::{LoadTarget, Loaded, Placeholder};
use crate::descriptors;
use crate::options::Backend;

/// From this version on, a link tells the calls that its kprobe or trace event has missed.
const COUNTS_KPROBE_MISSES: (u32, u32) = (6, 7);

pub(super) struct Request<'a> {
    pub kernel: &'a Kernel,
    pub programs: &'a dyn Programs,
    /// For functions. `None` allows any.
    pub backend: Option<Backend>,
    pub follow_reload: bool,
}

impl<'a> Request<'a> {
    pub fn function(&self, hook: usize) -> Result<&'a Function, Refusal> {
        match &self.programs.sites()[hook] {
            Site::Function(function) => Ok(function),
            Site::Tracepoint(_) => Err(Refusal::of_site("it is no function")),
        }
    }

    pub fn functions(&self) -> usize {
        let sites = self.programs.sites().iter();
        sites
            .filter(|site| matches!(site, Site::Function(_)))
            .count()
    }

    /// Whether its hook must wait for its module.
    pub fn follows(&self, function: &Function) -> bool {
        self.follow_reload && function.module.is_some()
    }

    pub fn hooks_returns(&self) -> bool {
        let mut hooks = 0..self.programs.sites().len();
        hooks.any(|hook| self.programs.template(hook, Role::Return).is_some())
    }

    /// Those of the roles in which the hook has a program.
    pub fn roles_of(
        &self,
        roles: &'static [Role],
        hook: usize,
    ) -> impl Iterator<Item = Role> + use<'a> {
        let (programs, roles) = (self.programs, roles.iter().copied());
        roles.filter(move |&role| programs.template(hook, role).is_some())
    }

    pub fn counts_kprobe_misses(&self) -> bool {
        self.kernel.version() >= COUNTS_KPROBE_MISSES
    }

    /// What rules out a backend before it is tried.
    pub fn function_hook_refusal(&self, backend: Backend) -> Option<Refusal> {
        let environment = self.kernel.environment();
        match (backend, environment.ftrace_problem()) {
            (Backend::Tracepoint, _) => None,
            // With ftrace off, a kprobe attaches and then never fires.
            (_, Some(it)) => Some(Refusal::of_backend(it.in_one_line())),
            (Backend::Fentry, _) => None,
            _ => (!environment.kprobe_pmu).then(Refusal::lacking),
        }
    }
}

pub(super) struct Attacher<'a> {
    pub request: &'a Request<'a>,
    pub object: &'a Loaded,
    pub attachments: Attachments,
    /// Programs that serve many hooks, by role, attach type and generated code.
    shared: FxHashMap<(Role, u32, Code), Result<Arc<OwnedFd>, Refusal>>,
}

impl<'a> Attacher<'a> {
    pub fn new(request: &'a Request<'a>, object: &'a Loaded) -> Self {
        descriptors::allow_more(request.programs.sites().len() * 4);
        Self {
            request,
            object,
            attachments: Attachments::default(),
            shared: FxHashMap::default(),
        }
    }

    /// A program that has the hook's number built in.
    pub fn own_program(
        &self,
        hook: usize,
        role: Role,
        target: LoadTarget<'_>,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let code = self.request.programs.code(hook, role)?;
        self.load(hook, role, &code, HookNumber::Constant(hook as u32), target)
    }

    /// A program that must be attached with the hook's number as its cookie.
    pub fn shared_program(
        &mut self,
        hook: usize,
        role: Role,
        target: LoadTarget<'_>,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let programs = self.request.programs;
        let mut code = programs.code(hook, role)?;
        if programs.sites()[hook].is_inside() {
            let context = Compiler::new(self.request.kernel).context(true);
            code = code
                .with_constant(Placeholder::IsInside, 1)
                .with(Placeholder::Context, context);
        }
        let key = (role, target.attach_type, code);
        if let Some(known) = self.shared.get(&key) {
            return known.clone();
        }
        let number = match programs.sites().len() {
            1 => HookNumber::Constant(0),
            _ => HookNumber::Cookie,
        };
        let loaded = self.load(hook, role, &key.2, number, target);
        if let Some(program) = loaded.as_ref().ok().filter(|_| programs.may_miss(hook)) {
            self.attachments.ignore_misses_of(program);
        }
        self.shared.entry(key).or_insert(loaded).clone()
    }

    pub fn kprobe_program(
        &mut self,
        hook: usize,
        role: Role,
        attach_type: u32,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let target = LoadTarget {
            attach_type,
            ..LoadTarget::of_type(sys::BPF_PROG_TYPE_KPROBE)
        };
        self.shared_program(hook, role, target)
    }

    fn load(
        &self,
        hook: usize,
        role: Role,
        code: &Code,
        number: HookNumber,
        target: LoadTarget<'_>,
    ) -> Result<Arc<OwnedFd>, Refusal> {
        let name = self
            .request
            .programs
            .template(hook, role)
            .ok_or_else(Refusal::silent)?;
        let session = SessionCalls::of(self.request.kernel).filter(|_| role == Role::Session);
        Ok(Arc::new(code.load(
            self.object.template(name),
            number,
            session,
            target,
        )?))
    }
}

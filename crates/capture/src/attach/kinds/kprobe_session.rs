//! A kprobe session (6.10): kprobe-multi with one program for entry and return. The entry decides
//! whether the return is hooked, and leaves it a cookie.

use libbpf_rs::libbpf_sys as sys;

use super::kprobe_multi::{self, KprobeMulti, RETURNS_BY_GRAPH};
use super::{Flaw, Kind};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::options::Backend;

pub(super) struct KprobeSession;

impl Kind for KprobeSession {
    fn backend(&self) -> Backend {
        Backend::KprobeMulti
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Session]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        KprobeMulti.flaws(request)
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (kernel, role) = (attacher.request.kernel, Role::Session);
        if !kprobe_multi::has_sessions(kernel) {
            return Err(Refusal::silent());
        }
        let functions = kprobe_multi::functions(attacher.request, hooks)?;
        let program = attacher.kprobe_program(hooks[0], role, sys::BPF_TRACE_KPROBE_SESSION)?;
        let mut link = Link::new(
            role,
            kprobe_multi::attach(kernel, &program, &functions, role)?,
            program,
        );
        link.has_shared_slots = kernel.version() < RETURNS_BY_GRAPH;
        attacher.attachments.add([link]);
        Ok(())
    }
}

//! A raw tracepoint: the cheapest hook on a tracepoint. It has the arguments, but no record.

use std::io;
use std::os::fd::OwnedFd;

use libbpf_rs::libbpf_sys as sys;

use super::{Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::bpf::LoadTarget;
use crate::options::Backend;

pub(super) const TARGET: LoadTarget<'static> =
    LoadTarget::of_type(sys::BPF_PROG_TYPE_RAW_TRACEPOINT);

pub(super) struct RawTracepoint;

impl Kind for RawTracepoint {
    fn backend(&self) -> Backend {
        Backend::Tracepoint
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::RawTracepoint]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        those([(Flaw::Preemptible, request.kernel.can_preempt_tracepoints())])
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (hook, role) = (hooks[0], Role::RawTracepoint);
        let name = attacher.request.programs.sites()[hook].name();
        let program = attacher.own_program(hook, role, TARGET)?;
        let link = Link::new(role, attach(&program, name)?, program);
        attacher.attachments.add([link]);
        Ok(())
    }
}

pub(super) fn attach(program: &OwnedFd, name: &str) -> Result<OwnedFd, Refusal> {
    link::raw_tracepoint(program, Some(name)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::of_site("the event has no tracepoint of that name"),
        _ => error.into(),
    })
}

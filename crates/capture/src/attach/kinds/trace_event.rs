//! A perf trace event: the only hook that has a tracepoint's record.

use kflame_kernel::Site;
use libbpf_rs::libbpf_sys as sys;

use super::{Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::bpf::LoadTarget;
use crate::options::Backend;

pub(super) struct TraceEvent {
    /// Only the events of system calls run with preemption on (`trace_call_bpf_faultable`).
    pub of_syscalls: bool,
}

impl Kind for TraceEvent {
    fn backend(&self) -> Backend {
        Backend::Tracepoint
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::TraceEvent]
    }

    fn suits(&self, request: &Request<'_>, hook: usize) -> bool {
        let site = &request.programs.sites()[hook];
        self.of_syscalls == matches!(site, Site::Tracepoint(it) if it.category == "syscalls")
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        those([
            (
                Flaw::Preemptible,
                self.of_syscalls && request.kernel.can_preempt_tracepoints(),
            ),
            (Flaw::UncountedMisses, !request.counts_kprobe_misses()),
        ])
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (request, hook, role) = (attacher.request, hooks[0], Role::TraceEvent);
        let id = match &request.programs.sites()[hook] {
            Site::Tracepoint(tracepoint) => tracepoint.id,
            Site::Function(_) => None,
        };
        let id = id.ok_or_else(|| Refusal::of_site("tracefs gives no id for the event"))?;
        let target = LoadTarget::of_type(sys::BPF_PROG_TYPE_TRACEPOINT);
        let program = attacher.shared_program(hook, role, target)?;
        let link = Link::new(role, link::trace_event(&program, id, hook)?, program);
        attacher
            .attachments
            .add([link.counted_if(request.counts_kprobe_misses())]);
        Ok(())
    }
}

//! fentry and fexit: a trampoline for each function, and the cheapest hook for each hit.

use std::os::fd::AsFd;

use libbpf_rs::libbpf_sys as sys;

use super::{FEW_FUNCTIONS, Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::bpf::LoadTarget;
use crate::options::Backend;

pub(super) struct Fentry;

impl Kind for Fentry {
    fn backend(&self) -> Backend {
        Backend::Fentry
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Fentry, Role::Fexit]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        let kernel = request.kernel;
        let is_many = request.functions() > FEW_FUNCTIONS;
        // arm64's trampolines push a frame record for the caller.
        let hides_callers = cfg!(target_arch = "x86_64")
            && !kernel.jumps_to_trampolines()
            && kernel.btf().is_ok_and(|it| it.unwinds_by_frame_pointers());
        those([
            (Flaw::DoubtfulBtf, !kernel.btf_has_checked_prototypes()),
            (Flaw::Preemptible, kernel.can_preempt()),
            (Flaw::HidesCallers, hides_callers && request.hooks_returns()),
            (Flaw::BlindToParts, request.programs.have_parts()),
            (Flaw::SlowToDetach, is_many),
        ])
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (request, hook) = (attacher.request, hooks[0]);
        let (kernel, function) = (request.kernel, request.function(hook)?);
        if request.programs.unwind() && !kernel.can_hold_off_preemption() && kernel.preempts_now() {
            return Err(Refusal::of_backend(
                "its program could be preempted in the kernel's unwinder, which breaks that until a \
                 reboot. Only Linux 6.10 or `preempt=voluntary` can prevent this",
            ));
        }
        let Some(btf) = kernel.function_btf(function) else {
            return Err(Refusal::of_site(match function.unique_name {
                true => "it needs BTF for the function, and the kernel has none",
                false => "it cannot tell functions of one name apart",
            }));
        };
        if kernel.doubts_prototype(function) {
            return Err(Refusal::of_site(
                "BTF may describe another function of this name, and then it would corrupt the arguments",
            ));
        }
        let module_btf = btf.module.map(|module| kernel.module_btf_fd(&module));
        let module_btf = module_btf.transpose()?;
        let mut links = Vec::new();
        for role in request.roles_of(self.roles(), hook) {
            let target = LoadTarget {
                program_type: sys::BPF_PROG_TYPE_TRACING,
                attach_type: match role {
                    Role::Fexit => sys::BPF_TRACE_FEXIT,
                    _ => sys::BPF_TRACE_FENTRY,
                },
                btf_id: btf.id,
                module_btf: module_btf.as_ref().map(AsFd::as_fd),
            };
            let program = attacher.own_program(hook, role, target)?;
            links.push(Link::new(
                role,
                link::raw_tracepoint(&program, None)?,
                program,
            ));
        }
        attacher.attachments.add(links);
        Ok(())
    }
}

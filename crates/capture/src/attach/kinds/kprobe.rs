//! A kprobe that lasts as long as its perf event.

use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;

use kflame_kernel::Function;
use libbpf_rs::libbpf_sys as sys;

use super::{FEW_FUNCTIONS, Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::options::Backend;

/// In a kprobe event's `config`, as /sys/bus/event_source/devices/kprobe/format says.
const RETURN_PROBE: u64 = 1;

pub(super) struct Kprobe;

impl Kind for Kprobe {
    fn backend(&self) -> Backend {
        Backend::Kprobe
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Entry, Role::Return]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        those([
            (Flaw::FewReturnSlots, request.hooks_returns()),
            (Flaw::SlowToAttach, request.functions() > FEW_FUNCTIONS),
            (Flaw::UncountedMisses, !request.counts_kprobe_misses()),
        ])
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (request, hook) = (attacher.request, hooks[0]);
        let function = request.function(hook)?;
        if request.follows(function) {
            return Err(Refusal::of_site(
                "only one in tracefs can wait for a module",
            ));
        }
        let mut links = Vec::new();
        for role in request.roles_of(self.roles(), hook) {
            let program = attacher.kprobe_program(hook, role, 0)?;
            let link = Link::new(role, attach(&program, function, role, hook)?, program);
            links.push(link.counted_if(request.counts_kprobe_misses()));
        }
        attacher.attachments.add(links);
        Ok(())
    }
}

/// By address where it is known, since a name may belong to several functions.
pub(super) fn attach(
    program: &OwnedFd,
    function: &Function,
    role: Role,
    hook: usize,
) -> io::Result<OwnedFd> {
    let source = std::fs::read_to_string("/sys/bus/event_source/devices/kprobe/type")?;
    let name = CString::new(link::kprobe_name(function))?;
    let mut event = sys::perf_event_attr {
        type_: source.trim().parse().map_err(io::Error::other)?,
        config: if role == Role::Return {
            RETURN_PROBE
        } else {
            0
        },
        ..Default::default()
    };
    if function.address == 0 {
        event.__bindgen_anon_3.kprobe_func = name.as_ptr() as u64;
    }
    // Beside a name, the kernel takes this for an offset.
    event.__bindgen_anon_4.kprobe_addr = function.address + u64::from(function.offset);
    link::perf_event(program, event, hook)
}

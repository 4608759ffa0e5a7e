//! kprobe-multi: one program on any number of functions, attached in one call.

use std::ffi::CString;
use std::os::fd::OwnedFd;

use kflame_kernel::{Function, Kernel};
use libbpf_rs::libbpf_sys as sys;

use super::{Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::prologue::SessionCalls;
use crate::attach::refusal::Refusal;
use crate::options::Backend;

/// From this version on, returns run on function_graph, and need no slots.
pub(super) const RETURNS_BY_GRAPH: (u32, u32) = (6, 14);

/// A task takes a return slot for each hooked call that it is inside.
const DEEPEST_USUAL_NESTING: usize = 8;

pub(super) struct KprobeMulti;

impl Kind for KprobeMulti {
    fn backend(&self) -> Backend {
        Backend::KprobeMulti
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Entry, Role::Return]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        // Only addresses can be repeated, to get more slots.
        let has_few_slots = request.hooks_returns()
            && request.kernel.version() < RETURNS_BY_GRAPH
            && request.kernel.environment().addresses_hidden;
        those([
            (Flaw::FewReturnSlots, has_few_slots),
            (Flaw::UncountedMisses, !request.counts_kprobe_misses()),
        ])
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let request = attacher.request;
        let functions = functions(request, hooks)?;
        // Two links rely on the order in which they run, and on the stack pointer at the return.
        if request.programs.template(hooks[0], Role::Return).is_some()
            && has_sessions(request.kernel)
        {
            return Err(Refusal::silent());
        }
        let mut links = Vec::new();
        for role in request.roles_of(self.roles(), hooks[0]) {
            let program = attacher.kprobe_program(hooks[0], role, sys::BPF_TRACE_KPROBE_MULTI)?;
            let link = Link::new(
                role,
                attach(request.kernel, &program, &functions, role)?,
                program,
            );
            links.push(link.counted_if(request.counts_kprobe_misses()));
        }
        attacher.attachments.add(links);
        Ok(())
    }
}

pub(super) fn is_built(kernel: &Kernel) -> bool {
    kernel
        .btf()
        .is_ok_and(|btf| btf.function("register_fprobe").is_some())
}

/// Each with its hook number.
pub(super) fn functions<'a>(
    request: &Request<'a>,
    hooks: &[usize],
) -> Result<Vec<(&'a Function, usize)>, Refusal> {
    if !is_built(request.kernel) {
        return Err(Refusal::lacking());
    }
    let numbered = |&hook: &usize| match request.function(hook)? {
        it if it.address == 0 && !it.unique_name => {
            Err(Refusal::of_site("it needs the function's address"))
        }
        function => Ok((function, hook)),
    };
    hooks.iter().map(numbered).collect()
}

/// Each function comes with its cookie.
pub(super) fn attach(
    kernel: &Kernel,
    program: &OwnedFd,
    functions: &[(&Function, usize)],
    role: Role,
) -> Result<OwnedFd, Refusal> {
    let by_name = functions.iter().any(|(it, _)| it.address == 0);
    let mut count = functions.len();
    // All the functions share two return slots for each CPU and each entry in the list.
    if matches!(role, Role::Return | Role::Session)
        && kernel.version() < RETURNS_BY_GRAPH
        && !by_name
    {
        let slots = link::RETURN_SLOTS * count.min(DEEPEST_USUAL_NESTING);
        count = count.max(slots.div_ceil(2 * link::cpus()));
    }
    let listed = functions.iter().cycle().take(count);
    let (addresses, cookies): (Vec<u64>, Vec<u64>) = listed
        .map(|&(it, cookie)| (it.address, cookie as u64))
        .unzip();
    let names = functions.iter().flat_map(|(it, _)| CString::new(&*it.name));
    let names: Vec<CString> = names.collect();
    let mut name_pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();

    let mut options = link::options();
    options.__bindgen_anon_1.kprobe_multi.cookies = cookies.as_ptr();
    if role == Role::Return {
        options.__bindgen_anon_1.kprobe_multi.flags = sys::BPF_F_KPROBE_MULTI_RETURN;
    }
    if by_name {
        options.__bindgen_anon_1.kprobe_multi.cnt = names.len() as u32;
        options.__bindgen_anon_1.kprobe_multi.syms = name_pointers.as_mut_ptr();
    } else {
        options.__bindgen_anon_1.kprobe_multi.cnt = count as u32;
        options.__bindgen_anon_1.kprobe_multi.addrs = addresses.as_ptr();
    }
    let attach_type = match role {
        Role::Session => sys::BPF_TRACE_KPROBE_SESSION,
        _ => sys::BPF_TRACE_KPROBE_MULTI,
    };
    Ok(link::create(program, 0, attach_type, &options)?)
}

pub(super) fn has_sessions(kernel: &Kernel) -> bool {
    is_built(kernel) && SessionCalls::of(kernel).is_some()
}

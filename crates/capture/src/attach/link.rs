//! The system calls that attach a loaded program. Each link lasts only as long as its descriptor,
//! so nothing outlives the process, however it ends.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr;

use kflame_kernel::Function;
use libbpf_rs::libbpf_sys as sys;

use crate::bpf::owned_fd;
use crate::counter::open_disabled;

/// How many calls can be under way at once, where their returns need slots.
pub(super) const RETURN_SLOTS: usize = 2048;

pub(super) fn cpus() -> usize {
    libbpf_rs::num_possible_cpus().unwrap_or(1)
}

pub(super) fn kprobe_name(function: &Function) -> String {
    match &function.module {
        Some(module) => format!("{module}:{}", function.name),
        None => function.name.clone(),
    }
}

/// With no name, attaches a program to the function that it was loaded for.
pub(super) fn raw_tracepoint(program: &OwnedFd, name: Option<&str>) -> io::Result<OwnedFd> {
    let name = name.map(CString::new).transpose()?;
    let name = name.as_deref().map_or(ptr::null(), |name| name.as_ptr());
    // SAFETY: `name` is null or a C string that outlives the call.
    owned_fd(unsafe { sys::bpf_raw_tracepoint_open(name, program.as_raw_fd()) })
}

pub(super) fn event_by_id(id: u64) -> sys::perf_event_attr {
    sys::perf_event_attr {
        type_: sys::PERF_TYPE_TRACEPOINT,
        config: id,
        ..Default::default()
    }
}

pub(super) fn trace_event(program: &OwnedFd, id: u64, hook: usize) -> io::Result<OwnedFd> {
    perf_event(program, event_by_id(id), hook)
}

pub(super) fn perf_event(
    program: &OwnedFd,
    event: sys::perf_event_attr,
    hook: usize,
) -> io::Result<OwnedFd> {
    // The event stays disabled and names one CPU, but its probe is set on all of them regardless.
    let event = open_disabled(event)?;
    let mut options = options();
    options.__bindgen_anon_1.perf_event.bpf_cookie = hook as u64;
    create(program, event.as_raw_fd(), sys::BPF_PERF_EVENT, &options)
}

pub(super) fn options() -> sys::bpf_link_create_opts {
    sys::bpf_link_create_opts {
        sz: size_of::<sys::bpf_link_create_opts>() as _,
        // SAFETY: a union of integers and pointers, which libbpf wants zero where unused.
        ..unsafe { std::mem::zeroed() }
    }
}

pub(super) fn create(
    program: &OwnedFd,
    target: RawFd,
    attach_type: u32,
    options: &sys::bpf_link_create_opts,
) -> io::Result<OwnedFd> {
    // SAFETY: the callers keep every array that `options` points to alive.
    owned_fd(unsafe { sys::bpf_link_create(program.as_raw_fd(), target, attach_type, options) })
}

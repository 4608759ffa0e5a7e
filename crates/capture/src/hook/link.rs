//! The system calls that attach a loaded program. Each link lasts only as long as its descriptor,
//! so nothing outlives the process, however it ends.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::Arc;

use kflame_kernel::Function;
use libbpf_rs::libbpf_sys as sys;

use super::waiting::WaitingProbes;
use crate::bpf::owned_fd;
use crate::counter::open_on_cpu;

/// In a kprobe event's `config`, as /sys/bus/event_source/devices/kprobe/format says.
const RETURN_PROBE: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum When {
    Entry,
    Return,
}

#[derive(Default)]
pub(super) struct Attachments {
    links: Vec<OwnedFd>,
    programs: BTreeMap<RawFd, Arc<OwnedFd>>,
    has_uncounted_misses: bool,
    /// Last, since it can be dropped only after the links.
    pub waiting: Option<WaitingProbes>,
}

impl Attachments {
    pub fn add(&mut self, program: Arc<OwnedFd>, link: OwnedFd, counts_misses: bool) {
        self.programs.insert(program.as_raw_fd(), program);
        self.links.push(link);
        self.has_uncounted_misses |= !counts_misses;
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn missed(&self) -> Option<u64> {
        if self.has_uncounted_misses {
            return None;
        }
        let by_programs = self.programs.values().map(|it| program_misses(it));
        by_programs.chain(self.links.iter().map(link_misses)).sum()
    }
}

pub(crate) fn program_misses(program: &OwnedFd) -> Option<u64> {
    info::<sys::bpf_prog_info>(program).map(|info| info.recursion_misses)
}

fn link_misses(link: &OwnedFd) -> Option<u64> {
    let info = info::<sys::bpf_link_info>(link)?;
    // SAFETY: the link's type says which member of the union the kernel has filled.
    Some(unsafe {
        let event = info.__bindgen_anon_1.perf_event;
        match info.type_ {
            sys::BPF_LINK_TYPE_KPROBE_MULTI => info.__bindgen_anon_1.kprobe_multi.missed,
            sys::BPF_LINK_TYPE_PERF_EVENT
                if matches!(
                    event.type_,
                    sys::BPF_PERF_EVENT_KPROBE | sys::BPF_PERF_EVENT_KRETPROBE
                ) =>
            {
                event.__bindgen_anon_1.kprobe.missed
            }
            _ => 0,
        }
    })
}

fn info<T: Default>(object: &OwnedFd) -> Option<T> {
    let (mut info, mut bytes) = (T::default(), size_of::<T>() as u32);
    let buffer = (&raw mut info).cast();
    // SAFETY: the kernel writes at most `bytes`, and the zeroed struct asks for no arrays.
    let status = unsafe { sys::bpf_obj_get_info_by_fd(object.as_raw_fd(), buffer, &mut bytes) };
    (status == 0).then_some(info)
}

/// With no name, attaches a program to the function that it was loaded for.
pub(crate) fn raw_tracepoint(program: &OwnedFd, name: Option<&str>) -> io::Result<OwnedFd> {
    let name = name.map(CString::new).transpose()?;
    let name = name.as_deref().map_or(ptr::null(), |name| name.as_ptr());
    // SAFETY: `name` is null or a C string that outlives the call.
    owned_fd(unsafe { sys::bpf_raw_tracepoint_open(name, program.as_raw_fd()) })
}

/// The perf event type of kprobes, if the kernel has them.
pub(super) fn kprobe_source() -> Option<u32> {
    let text = std::fs::read_to_string("/sys/bus/event_source/devices/kprobe/type");
    text.ok()?.trim().parse().ok()
}

/// By address where it is known, since a name may belong to several functions.
pub(super) fn kprobe(
    program: &OwnedFd,
    source: u32,
    function: &Function,
    when: When,
    hook: u32,
) -> io::Result<OwnedFd> {
    let name = CString::new(match &function.module {
        Some(module) => format!("{module}:{}", function.name),
        None => function.name.clone(),
    })?;
    let mut event = sys::perf_event_attr {
        type_: source,
        config: if when == When::Return {
            RETURN_PROBE
        } else {
            0
        },
        ..Default::default()
    };
    match function.address {
        0 => event.__bindgen_anon_3.kprobe_func = name.as_ptr() as u64,
        address => event.__bindgen_anon_4.kprobe_addr = address,
    }
    perf_event(program, event, hook)
}

pub(super) fn trace_event(program: &OwnedFd, id: u64, hook: u32) -> io::Result<OwnedFd> {
    let event = sys::perf_event_attr {
        type_: sys::PERF_TYPE_TRACEPOINT,
        config: id,
        ..Default::default()
    };
    perf_event(program, event, hook)
}

/// The event stays disabled and names one CPU, but the program runs on all of them regardless.
fn perf_event(
    program: &OwnedFd,
    mut event: sys::perf_event_attr,
    hook: u32,
) -> io::Result<OwnedFd> {
    event.set_disabled(1);
    // SAFETY: sched_getcpu has no preconditions.
    let event = open_on_cpu(&mut event, unsafe { libc::sched_getcpu() }.max(0) as usize)?;
    let mut options = link_options();
    options.__bindgen_anon_1.perf_event.bpf_cookie = hook.into();
    create_link(program, event.as_raw_fd(), sys::BPF_PERF_EVENT, &options)
}

/// Each function comes with its cookie.
pub(super) fn kprobe_multi(
    program: &OwnedFd,
    functions: &[(&Function, u64)],
    when: When,
) -> io::Result<OwnedFd> {
    let cookies: Vec<u64> = functions.iter().map(|&(_, cookie)| cookie).collect();
    let addresses: Vec<u64> = functions.iter().map(|(it, _)| it.address).collect();
    let names = functions.iter().map(|(it, _)| CString::new(&*it.name));
    let names: Vec<CString> = names.collect::<Result<_, _>>()?;
    let mut name_pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();

    let mut options = link_options();
    options.__bindgen_anon_1.kprobe_multi.cnt = functions.len() as u32;
    options.__bindgen_anon_1.kprobe_multi.cookies = cookies.as_ptr();
    if when == When::Return {
        options.__bindgen_anon_1.kprobe_multi.flags = sys::BPF_F_KPROBE_MULTI_RETURN;
    }
    match addresses.contains(&0) {
        true => options.__bindgen_anon_1.kprobe_multi.syms = name_pointers.as_mut_ptr(),
        false => options.__bindgen_anon_1.kprobe_multi.addrs = addresses.as_ptr(),
    }
    create_link(program, 0, sys::BPF_TRACE_KPROBE_MULTI, &options)
}

fn link_options() -> sys::bpf_link_create_opts {
    sys::bpf_link_create_opts {
        sz: size_of::<sys::bpf_link_create_opts>() as _,
        // SAFETY: a union of integers and pointers, which libbpf wants zero where unused.
        ..unsafe { std::mem::zeroed() }
    }
}

fn create_link(
    program: &OwnedFd,
    target: RawFd,
    attach_type: u32,
    options: &sys::bpf_link_create_opts,
) -> io::Result<OwnedFd> {
    // SAFETY: the callers keep every array that `options` points to alive.
    owned_fd(unsafe { sys::bpf_link_create(program.as_raw_fd(), target, attach_type, options) })
}

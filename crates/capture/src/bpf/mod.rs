//! Loading BPF objects, and sharing memory with them.

mod grace;
mod mapping;
mod object;
mod ring;
mod specialise;
mod template;
mod unpreempted;

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use libbpf_rs::libbpf_sys as sys;

pub(crate) use grace::wait_for_running_programs;
pub(crate) use mapping::Mapping;
pub(crate) use object::{Loaded, Unloaded, take_warnings};
pub(crate) use ring::{Reader, RingThread};
pub(crate) use template::{LoadError, LoadTarget, Parts, Placeholder, Template};
pub(crate) use unpreempted::update_unpreempted;

#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}
pub(crate) use generated::types;

/// A C struct that is made of integers alone.
///
/// # Safety
/// Any bytes must be a valid value, and the struct must have no implicit padding.
pub(crate) unsafe trait Plain: Copy {
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: with no padding, every byte of the value is initialised.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }

    /// The value at the start of `bytes`, and what follows it.
    fn split_from(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_at_checked(size_of::<Self>())?;
        // SAFETY: `head` is as long as the value, and any bytes are valid.
        Some((
            unsafe { head.as_ptr().cast::<Self>().read_unaligned() },
            rest,
        ))
    }
}

macro_rules! plain {
    ($($name:ident),*) => {
        // SAFETY: they hold only integers, and the generator spells out any padding as a field.
        $(unsafe impl Plain for types::$name {})*
    };
}
plain!(
    syscall_rule,
    syscall_settings,
    syscall_record,
    syscall_count,
    scope_settings,
    scope_state,
    stack_settings,
    name_record,
    name_rules,
    file_identity,
    object_record,
    user_stack_header,
    stack_header,
    event_header,
    timing_settings,
    node_record,
    timeline_header,
    mark,
    row,
    kallsyms_settings,
    kernel_symbols,
    log_header,
    log_entry,
    span_settings,
    failure_header,
    failed_call
);

/// Takes over the descriptor that a libbpf call returned, or its negative error.
pub(crate) fn owned_fd(result: i32) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::from_raw_os_error(-result));
    }
    // SAFETY: the call has just opened it, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result) })
}

/// # Safety
/// `info` must be the structure for this kind of object, and each pointer in it must be to as much
/// room as the count beside it says.
pub(crate) unsafe fn fill_info<T>(object: &OwnedFd, info: &mut T) -> io::Result<()> {
    let (info, mut bytes) = (ptr::from_mut(info).cast(), size_of::<T>() as u32);
    // SAFETY: the caller vouches for the structure.
    match unsafe { sys::bpf_obj_get_info_by_fd(object.as_raw_fd(), info, &mut bytes) } {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

/// `T` is the kernel's `bpf_*_info` for this kind of object. Its arrays are left out.
pub(crate) fn info_of<T: Default>(object: &OwnedFd) -> io::Result<T> {
    let mut info = T::default();
    // SAFETY: the zeroed struct points to nothing.
    unsafe { fill_info(object, &mut info) }.map(|()| info)
}

/// Reading the file runs the iterator's program.
pub(crate) fn iterate(program: &OwnedFd) -> io::Result<File> {
    let (program, kind) = (program.as_raw_fd(), sys::BPF_TRACE_ITER);
    // SAFETY: the options may be null.
    let link = owned_fd(unsafe { sys::bpf_link_create(program, 0, kind, ptr::null()) })?;
    // SAFETY: it takes no pointers.
    owned_fd(unsafe { sys::bpf_iter_create(link.as_raw_fd()) }).map(File::from)
}

/// A C string's text. One that fills its buffer has no NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The clock that the programs read.
pub(crate) fn now_ns() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it is given a valid struct.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

//! Waiting until no program that is running now can still be running.

use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::libbpf_sys::bpf_map_create_opts;
use libbpf_rs::{MapHandle, MapType};

use super::unpreempted::update_unpreempted;

pub(crate) fn wait_for_running_programs() -> libbpf_rs::Result<()> {
    // It does not wait if one CPU is online, and is refused with `nohz_full`.
    // SAFETY: neither call takes a pointer.
    let has_waited = unsafe {
        libc::sysconf(libc::_SC_NPROCESSORS_ONLN) > 1
            && libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) == 0
    };
    if has_waited {
        Ok(())
    } else {
        update_a_map_of_maps()
    }
}

/// The kernel waits after that too.
fn update_a_map_of_maps() -> libbpf_rs::Result<()> {
    let create = |kind, inner_map_fd| {
        let options = bpf_map_create_opts {
            sz: size_of::<bpf_map_create_opts>() as _,
            inner_map_fd,
            ..Default::default()
        };
        MapHandle::create(kind, Some("kflame_grace"), 4, 4, 1, &options)
    };
    let inner = create(MapType::Array, 0)?;
    let fd = inner.as_fd().as_raw_fd() as u32;
    update_unpreempted(&create(MapType::ArrayOfMaps, fd)?, 0, fd)
}

//! Waiting until no program that is running now can still be running.

use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::libbpf_sys::bpf_map_create_opts;
use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType};

/// The kernel waits so after any update of a map of maps. `membarrier` would not on one CPU.
pub(crate) fn wait_for_running_programs() -> libbpf_rs::Result<()> {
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
    create(MapType::ArrayOfMaps, fd)?.update(&[0; 4], &fd.to_ne_bytes(), MapFlags::ANY)
}

//! The BTF objects that the kernel holds for its modules.

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use libbpf_rs::libbpf_sys as sys;

/// Opens the kernel's BTF object for a module. The kernel allows this only with CAP_SYS_ADMIN.
pub(crate) fn open(module: &str) -> io::Result<OwnedFd> {
    let mut id = 0;
    loop {
        // SAFETY: the pointer is to a live u32.
        match check(unsafe { sys::bpf_btf_get_next_id(id, &mut id) }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let message = format!("the kernel has no BTF for module `{module}`");
                return Err(io::Error::new(io::ErrorKind::NotFound, message));
            }
            other => other?,
        };
        // SAFETY: the call takes no pointers.
        let fd = match check(unsafe { sys::bpf_btf_get_fd_by_id(id) }) {
            // The object was freed between the two calls.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        // SAFETY: the descriptor is new, and nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
        if describes(&fd, module)? {
            return Ok(fd);
        }
    }
}

fn describes(object: &OwnedFd, module: &str) -> io::Result<bool> {
    let mut name = [0u8; 128];
    let mut info = sys::bpf_btf_info {
        name: name.as_mut_ptr() as u64,
        name_len: name.len() as u32,
        ..Default::default()
    };
    let mut size = size_of_val(&info) as u32;
    // SAFETY: `info` and the buffer that it points to are live, and have the sizes given.
    check(unsafe { sys::bpf_btf_get_info_by_fd(object.as_raw_fd(), &mut info, &mut size) })?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(info.kernel_btf != 0 && name.to_bytes() == module.as_bytes())
}

fn check(result: i32) -> io::Result<i32> {
    match result {
        ..0 => Err(io::Error::from_raw_os_error(-result)),
        _ => Ok(result),
    }
}

//! Access to tracefs, whether or not the system has mounted it.

use std::{
    fs, io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::{Path, PathBuf},
    ptr,
};

use crate::{Error, Problem};

/// The root of a tracefs mount.
#[derive(Debug)]
pub struct Tracefs {
    root: PathBuf,
    /// A mount attached to no folder. It vanishes with this descriptor, even after SIGKILL.
    detached: Option<OwnedFd>,
}

impl Tracefs {
    /// The tracefs mounted at `path`, if this process may read it.
    pub(crate) fn mounted(path: PathBuf) -> Option<Self> {
        fs::File::open(path.join("available_events")).ok()?;
        Some(Self {
            root: path,
            detached: None,
        })
    }

    pub(crate) fn mount_privately() -> Result<Self, Problem> {
        let mount = detached_mount().map_err(|error| Problem::no_tracefs(&error))?;
        let root = PathBuf::from(format!("/proc/self/fd/{}", mount.as_raw_fd()));
        fs::File::open(root.join("available_events")).map_err(|e| Problem::no_tracefs(&e))?;
        Ok(Self {
            root,
            detached: Some(mount),
        })
    }

    /// The path of a file in tracefs. With a private mount it is valid only in this process.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Whether the system had no tracefs mounted, so that this one is the process's own.
    pub fn is_private(&self) -> bool {
        self.detached.is_some()
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> Result<String, Error> {
        let path = self.path(relative);
        let bytes = fs::read(&path).map_err(|error| Error::read(&path, &error))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The number by which perf events name this trace event.
    pub(crate) fn event_id(&self, category: &str, name: &str) -> Option<u64> {
        let id = self.read(format!("events/{category}/{name}/id")).ok()?;
        id.trim().parse().ok()
    }
}

fn detached_mount() -> io::Result<OwnedFd> {
    // From linux/mount.h.
    const FSOPEN_CLOEXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    const FSMOUNT_CLOEXEC: libc::c_uint = 1;

    let check = |result: libc::c_long| match result {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(result as libc::c_int),
    };
    // SAFETY: the name is a C string, and a descriptor that fsopen returns has no other owner.
    let context = unsafe {
        let fd = libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), FSOPEN_CLOEXEC);
        OwnedFd::from_raw_fd(check(fd)?)
    };
    let (fd, null) = (context.as_raw_fd(), ptr::null::<libc::c_char>());
    // SAFETY: this command takes a null key and value.
    check(unsafe { libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_CMD_CREATE, null, null, 0) })?;
    // SAFETY: fsmount takes no pointers, and a descriptor that it returns has no other owner.
    unsafe {
        let mount = libc::syscall(libc::SYS_fsmount, fd, FSMOUNT_CLOEXEC, 0);
        Ok(OwnedFd::from_raw_fd(check(mount)?))
    }
}

//! Finds an output's folder without following a link that a stranger has planted on the way.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use rustix::fs::{self, FileType, Mode, OFlags, PROC_SUPER_MAGIC};
use rustix::io::Errno;
use rustix::process::geteuid;

/// The kernel's own limit.
pub const MAX_LINKS: usize = 40;

pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Opens the folder that holds `path`, for use with the `*at` calls.
pub fn open_folder_of(path: &Path) -> io::Result<OwnedFd> {
    let start = if path.is_absolute() { "/" } else { "." };
    let start = fs::open(start, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    descend(start, folder_of(path), &mut 0).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        _ => error,
    })
}

fn descend(mut folder: OwnedFd, path: &Path, links: &mut usize) -> io::Result<OwnedFd> {
    for name in path.components().map(Component::as_os_str) {
        let open = |flags| {
            let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
            fs::openat(&folder, name, flags, Mode::empty())
        };
        folder = match open(OFlags::DIRECTORY | OFlags::NOFOLLOW) {
            // The text of a link in /proc need not lead where the link does.
            Err(Errno::NOTDIR) if fs::fstatfs(&folder)?.f_type == PROC_SUPER_MAGIC => {
                open(OFlags::DIRECTORY)?
            }
            Err(Errno::NOTDIR) => {
                let link = open(OFlags::NOFOLLOW)?;
                let found = fs::fstat(&link)?;
                if FileType::from_raw_mode(found.st_mode) != FileType::Symlink {
                    return Err(Errno::NOTDIR.into());
                }
                refuse_if_planted(&folder, name.as_ref(), found.st_uid)?;
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = fs::readlinkat(&link, "", Vec::new())?;
                let target = std::ffi::OsStr::from_bytes(target.as_bytes());
                descend(folder, target.as_ref(), links)?
            }
            opened => opened?,
        };
    }
    Ok(folder)
}

/// The rule of `fs.protected_symlinks`, which following links by hand would get round: in a folder
/// such as /tmp, a stranger's link could aim root's write at any file.
pub fn refuse_if_planted(folder: &OwnedFd, name: &Path, owner: u32) -> io::Result<()> {
    const STICKY_AND_SHARED: u32 = libc::S_ISVTX | libc::S_IWOTH;
    let folder = fs::fstat(folder)?;
    let trusted = owner == folder.st_uid
        || owner == geteuid().as_raw()
        || sudo_user().is_some_and(|(uid, _)| uid == owner);
    if trusted || folder.st_mode & STICKY_AND_SHARED != STICKY_AND_SHARED {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "`{}` is another user's link or pipe in a shared folder",
        name.display()
    )))
}

/// The user and group that called `sudo`.
pub fn sudo_user() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    id("SUDO_UID")
        .zip(id("SUDO_GID"))
        .filter(|_| geteuid().is_root())
}

//! A regular file that readers only ever see whole.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::path::Path;

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::process::geteuid;

use super::folder::{open_folder_of, sudo_user};

pub struct AtomicFile {
    /// Held open, so that nobody can redirect later writes by swapping a part of the path.
    folder: OwnedFd,
    name: OsString,
}

impl AtomicFile {
    /// Tries out the folder, and leaves the file as it is. `path` must not be a symbolic link.
    pub fn check(path: &Path) -> io::Result<Self> {
        let name = path
            .file_name()
            .filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()))
            .ok_or_else(|| io::Error::other("it names a directory"))?;
        let file = Self {
            folder: open_folder_of(path)?,
            name: name.to_owned(),
        };

        if let Some(old) = file.existing() {
            fs::accessat(&file.folder, name, Access::WRITE_OK, AtFlags::empty())?;
            let folder = fs::fstat(&file.folder)?;
            let may_rename = folder.st_mode & libc::S_ISVTX == 0
                || [0, old.st_uid, folder.st_uid].contains(&geteuid().as_raw());
            if !may_rename {
                return Err(io::Error::other(
                    "it is another user's file in a shared folder",
                ));
            }
        }
        if file.create_unnamed().is_err() {
            let temporary = temporary_name();
            file.create_named(&temporary)
                .map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => {
                        io::Error::other("no file can be made in its folder")
                    }
                    _ => error,
                })?;
            fs::unlinkat(&file.folder, &temporary, AtFlags::empty())?;
        }
        Ok(file)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let place = |file: &Self| fs::fstat(&file.folder).map(|stat| (stat.st_dev, stat.st_ino));
        self.name == other.name && place(self) == place(other)
    }

    /// Does not wait for the disk: a flush at every interval would show up in the profile.
    pub fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        self.replace_with(|mut file| file.write_all(bytes))
    }

    /// Waits for the disk, which is when some file systems first say that they are full.
    pub fn replace_durably(
        &self,
        fill: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        self.replace_with(|mut file| fill(&mut file).and_then(|()| file.sync_data()))
    }

    fn replace_with(&self, fill: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
        let temporary = temporary_name();
        let fill = |file: &File| {
            self.set_owner_and_mode(file);
            fill(file)
        };
        // A file without a name vanishes if kflame is killed while it writes.
        let linked = match self.create_unnamed() {
            Ok(file) => {
                fill(&file)?;
                let link = format!("/proc/self/fd/{}", file.as_raw_fd());
                fs::linkat(
                    fs::CWD,
                    link,
                    &self.folder,
                    &temporary,
                    AtFlags::SYMLINK_FOLLOW,
                )
                .is_ok()
            }
            Err(_) => false,
        };
        let filled = if linked {
            Ok(())
        } else {
            fill(&self.create_named(&temporary)?)
        };
        filled
            .and_then(|()| {
                Ok(fs::renameat(
                    &self.folder,
                    &temporary,
                    &self.folder,
                    &self.name,
                )?)
            })
            .inspect_err(|_| {
                let _ = fs::unlinkat(&self.folder, &temporary, AtFlags::empty());
            })
    }

    fn create_unnamed(&self) -> io::Result<File> {
        self.create(".", OFlags::TMPFILE)
    }

    /// Never opens, or follows, something that is already there.
    fn create_named(&self, name: &str) -> io::Result<File> {
        self.create(name, OFlags::CREATE | OFlags::EXCL)
    }

    fn create(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(fs::openat(&self.folder, name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    fn existing(&self) -> Option<Stat> {
        fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW)
            .ok()
            .filter(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile)
    }

    /// Failures are ignored: some file systems have no owners, and the profile matters more.
    fn set_owner_and_mode(&self, file: &File) {
        let old = self.existing();
        if let Some(old) = old {
            let _ = fs::fchmod(file, Mode::from_raw_mode(old.st_mode & 0o777));
        }
        if let Some((uid, gid)) = sudo_user().or(old.map(|old| (old.st_uid, old.st_gid))) {
            let _ = fchown(file, Some(uid), Some(gid));
        }
    }
}

/// A name that nobody can guess and plant something at.
pub fn temporary_name() -> String {
    format!(".kflame-{:016x}", RandomState::new().hash_one(()))
}

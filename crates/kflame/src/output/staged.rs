//! A recording, a file or a folder, that is made in private and takes its name only when whole.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use kflame_objects::open_regular;

use super::atomic_file::{AtomicFile, temporary_name};
use super::folder::open_folder_of;
use super::folder::sudo_user;
use crate::console;

/// Dropping it removes whatever was not published.
pub struct Staged {
    path: PathBuf,
    /// Both are held open, so that nobody can redirect root's writes by swapping part of a path.
    parent: File,
    private: File,
    private_name: String,
    is_kept: bool,
}

impl Staged {
    const NAME: &str = "perf.data";

    /// Leaves what is at `path` as it is.
    pub fn prepare(path: &Path) -> anyhow::Result<Self> {
        Self::create(path).map_err(|error| {
            let (path, cause) = (path.display(), console::cause(&error));
            anyhow!("cannot write `{path}`: {cause}\n  give -o another path")
        })
    }

    fn create(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") || path.file_name().is_none() {
            return Err(io::Error::other("a recording needs a name of its own"));
        }
        check_replaceable(path)?;
        let parent = open_folder_of(path)?.into();
        let private_name = temporary_name();
        let private = through(&parent).join(&private_name);
        DirBuilder::new().mode(0o700).create(&private)?;
        let private = open_folder(&private)?;
        check_is_own(&private)?;
        Ok(Self {
            path: path.into(),
            parent,
            private,
            private_name,
            is_kept: false,
        })
    }

    pub fn recording(&self) -> PathBuf {
        through(&self.private).join(Self::NAME)
    }

    pub fn publish(mut self) -> anyhow::Result<()> {
        self.replace().map_err(|error| {
            self.is_kept = true;
            anyhow!(
                "cannot write `{}`: {}\n  the recording is in `{}`",
                self.path.display(),
                console::cause(&error),
                self.path.with_file_name(&self.private_name).display()
            )
        })
    }

    fn replace(&self) -> io::Result<()> {
        let new = self.recording();
        let target = through(&self.parent).join(self.path.file_name().unwrap_or_default());
        check_replaceable(&target)?;
        if let Some(user) = sudo_user() {
            // Some file systems have no owners, and the recording matters more.
            let _ = give(&new, user);
        }
        if !target.exists() || (target.is_file() && new.is_file()) {
            return fs::rename(&new, &target);
        }
        let old = through(&self.private).join("old");
        fs::rename(&target, &old)?;
        fs::rename(&new, &target).inspect_err(|_| drop(fs::rename(&old, &target)))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let private = through(&self.parent).join(&self.private_name);
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|it| it.ino());
        if !self.is_kept && inode(private.symlink_metadata()) == inode(self.private.metadata()) {
            let _ = fs::remove_dir_all(private);
        }
    }
}

fn open_folder(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_PATH | libc::O_DIRECTORY;
    File::options().read(true).custom_flags(flags).open(path)
}

fn through(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => match holds_only_a_recording(path)? {
            true => Ok(()),
            false => Err(io::Error::other(
                "it is a directory, and not just an earlier recording",
            )),
        },
        Ok(found) if !found.is_file() => Err(io::Error::other(
            "it is a link, a pipe or a device, and a recording must be a regular file",
        )),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => AtomicFile::check(path).map(drop),
    }
}

/// Whether it is as `perf record --kcore` left it.
fn holds_only_a_recording(folder: &Path) -> io::Result<bool> {
    let holds_only = |folder: &Path, names: &[&str]| {
        let is_known = |it: fs::DirEntry| names.iter().any(|&name| it.file_name() == name);
        fs::read_dir(folder).map(|mut entries| entries.all(|it| it.is_ok_and(is_known)))
    };
    Ok(holds_only(folder, &["data", "kcore_dir"])?
        && is_recording(&folder.join("data"))
        && holds_only(&folder.join("kcore_dir"), &["kcore", "kallsyms", "modules"])
            .unwrap_or(false))
}

pub(super) fn is_recording(path: &Path) -> bool {
    let mut start = [0; kflame_perfdata::MAGIC_BYTES];
    let read = open_regular(path, |_| true).and_then(|it| it.read_exact_at(&mut start, 0));
    read.is_ok() && kflame_perfdata::is_perf_data(&start)
}

/// Whoever can write beside the output could have put a folder of their own in its place.
fn check_is_own(folder: &File) -> io::Result<()> {
    // Some file systems give all files one owner, so a new file tells which to expect.
    let path = through(folder).join("owner");
    let owner = File::create_new(&path)?.metadata()?.uid();
    fs::remove_file(path)?;
    match folder.metadata()?.uid() == owner {
        true => Ok(()),
        false => Err(io::Error::other(
            "another user has interfered with its folder",
        )),
    }
}

fn give(path: &Path, (uid, gid): (u32, u32)) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            give(&entry?.path(), (uid, gid))?;
        }
    }
    lchown(path, Some(uid), Some(gid))
}

//! What an output's path leads to.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags, PROC_SUPER_MAGIC};

use super::atomic_file::AtomicFile;
use super::folder::{MAX_LINKS, folder_of, open_folder_of, refuse_if_planted};
use super::staged::is_recording;
use crate::console;

pub enum Destination {
    Stdout,
    /// A device, or a descriptor that was handed to kflame, such as `/dev/fd/3`.
    Stream(File),
    /// A named pipe. It is opened at the end, because opening waits for a reader.
    Fifo(PathBuf),
    File(AtomicFile),
}

impl Destination {
    pub fn check(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let found = match fs::symlink_metadata(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return AtomicFile::check(&path).map(Self::File);
                }
                found => found?,
            };
            if found.is_file() && is_recording(&path) {
                return Err(io::Error::other("it is a perf.data, which would be lost"));
            } else if found.is_file() {
                return AtomicFile::check(&path).map(Self::File);
            } else if found.is_dir() {
                return Err(io::Error::other("it is a directory"));
            }
            refuse_if_planted(&open_folder_of(&path)?, &path, found.uid())?;
            if found.file_type().is_fifo() {
                rustix::fs::access(&path, Access::WRITE_OK)?;
                return Ok(Self::Fifo(path));
            } else if !found.is_symlink() {
                return open_stream(&path, libc::O_NOFOLLOW).map(Self::Stream);
            } else if rustix::fs::statfs(folder_of(&path))?.f_type == PROC_SUPER_MAGIC {
                return Self::descriptor(&path);
            }
            path = folder_of(&path).join(fs::read_link(&path)?);
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }

    /// Even if a descriptor leads to a regular file, replacing that would cut off its other writers.
    fn descriptor(link: &Path) -> io::Result<Self> {
        let found = fs::metadata(link)?;
        let is_stdout = rustix::fs::fstat(io::stdout())
            .is_ok_and(|stdout| (stdout.st_dev, stdout.st_ino) == (found.dev(), found.ino()));
        if is_stdout {
            Ok(Self::Stdout)
        } else {
            open_stream(link, libc::O_APPEND).map(Self::Stream)
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        matches!((self, other), (Self::File(a), Self::File(b)) if a.is_same(b))
    }

    pub fn write_last(self, bytes: &[u8]) -> io::Result<()> {
        self.fill(|out| out.write_all(bytes))
    }

    pub fn copy_last(self, source: &File) -> io::Result<()> {
        self.fill(|out| {
            let mut source = source;
            source.rewind()?;
            io::copy(&mut source, out).map(drop)
        })
    }

    /// A reader that has seen enough and closed its pipe is no failure.
    fn fill(self, fill: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let result = match self {
            Self::Stdout => fill(&mut io::stdout()).and_then(|()| io::stdout().flush()),
            Self::Stream(mut stream) => fill(&mut stream),
            Self::Fifo(path) => fill(&mut open_fifo(&path)?),
            Self::File(file) => file.replace_durably(fill),
        };
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }
}

fn open_stream(path: &Path, flags: i32) -> io::Result<File> {
    File::options()
        .write(true)
        .custom_flags(flags | libc::O_NOCTTY)
        .open(path)
}

fn open_fifo(path: &Path) -> io::Result<File> {
    match open_stream(path, libc::O_NOFOLLOW | libc::O_NONBLOCK) {
        Ok(fifo) => {
            rustix::fs::fcntl_setfl(&fifo, OFlags::empty())?;
            Ok(fifo)
        }
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
            console::note(&format!("waiting for a reader of `{}`", path.display()));
            open_stream(path, libc::O_NOFOLLOW)
        }
        Err(error) => Err(error),
    }
}

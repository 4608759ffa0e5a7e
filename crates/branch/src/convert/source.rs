//! Finds a trace's perf.data: a file, a folder that `perf record --kcore` made, or a pipe.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use crate::recording::{Error, Names, Recording, saved_kernel_file, with_saved_symbols};
use kflame_perfdata::records::{Reader, kind};
use kflame_perfdata::{Options, spool};

/// perf announces a trace long before this.
const MOST_PEEKED: u64 = 64 << 20;

pub struct Source {
    /// A regular one.
    file: File,
    kcore: Option<PathBuf>,
    options: Options,
}

impl Source {
    /// `already_read` has been taken from the start of `file`, which was opened by `path`.
    pub fn new(
        path: &Path,
        mut file: File,
        already_read: &[u8],
        options: &Options,
    ) -> anyhow::Result<Self> {
        if !file.metadata()?.is_file() {
            file = spool(already_read.chain(file))?;
        }
        Ok(Self {
            file,
            kcore: saved_kernel_file(path, "kcore"),
            options: with_saved_symbols(path, options.clone()),
        })
    }

    pub fn recording(&self) -> Result<(Recording, Names), Error> {
        Recording::read(self.rewound()?, self.kcore.as_deref(), &self.options)
    }

    /// The profile of its samples, with the stacks that perf recorded.
    pub fn samples(&self) -> Result<kflame_perfdata::Opened, kflame_perfdata::Error> {
        kflame_perfdata::read_profile(self.rewound()?, &[], &self.options)
    }

    pub fn rewound(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind().map(|()| file)
    }
}

/// Keeps what is read, since a pipe gives it only once.
struct Peek<'a> {
    file: &'a File,
    read: &'a mut Vec<u8>,
}

impl Read for Peek<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(bytes)?;
        self.read.extend_from_slice(&bytes[..count]);
        Ok(count)
    }
}

/// Whether a perf.data may hold a trace. `read` has been taken from it, and what this takes is added.
pub fn starts_trace(mut file: &File, read: &mut Vec<u8>) -> io::Result<bool> {
    if file.metadata()?.is_file() {
        let at = file.stream_position()?;
        file.rewind()?;
        let has_trace = Reader::open(file).is_ok_and(announces_trace);
        return file.seek(io::SeekFrom::Start(at)).map(|_| has_trace);
    }
    let input = io::Cursor::new(read.clone()).chain(Peek { file, read }.take(MOST_PEEKED));
    // What is not in pipe mode must be copied to a file in any case.
    Ok(Reader::open_pipe(input).map_or(true, announces_trace))
}

fn announces_trace(mut reader: Reader<impl Read>) -> bool {
    while let Ok(Some((_, record))) = reader.next_record() {
        match record.kind {
            kind::AUXTRACE_INFO => return true,
            kind::SAMPLE => break,
            _ => {}
        }
    }
    false
}

//! Reads perf.data, as `perf record` writes it on any machine.
//!
//! [`records`] gives what a file holds, [`sideband`] follows tasks and mappings through it, and
//! [`naming`] turns addresses into frames. [`read_profile`] joins the three.

pub mod bpf;
mod convert;
mod error;
pub mod naming;
pub mod records;
pub mod sideband;
pub mod write;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use kflame_profile::Profile;

use convert::convert;
pub use error::Error;
use records::{ByteOrder, Reader};

/// How much of a file [`is_perf_data`] needs.
pub const MAGIC_BYTES: usize = 8;

pub fn is_perf_data(start: &[u8]) -> bool {
    ByteOrder::of_magic(start).is_some()
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A copy of the recorded machine's /proc/kallsyms.
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// A folder that holds the recorded machine's files under their own paths.
    pub symfs: Option<PathBuf>,
    /// Whether frames keep their offsets.
    pub offsets: bool,
}

#[derive(Debug)]
pub struct Opened {
    pub profile: Profile,
    /// Fit for a terminal. Any further lines of one are indented.
    pub warnings: Vec<String>,
    pub kernel: RecordedKernel,
}

/// What tells the debug files of a recording's kernel from those of others.
#[derive(Clone, Debug, Default)]
pub struct RecordedKernel {
    /// Empty if the recording does not say.
    pub release: String,
    pub build_id: Option<Vec<u8>>,
    /// By name. `None` if the recording has none, or holds several builds of the module.
    pub module_build_ids: HashMap<String, Option<Vec<u8>>>,
}

/// Reads a file or a pipe, from whose start `already_read` has been taken.
pub fn read_profile(
    mut file: File,
    already_read: &[u8],
    options: &Options,
) -> Result<Opened, Error> {
    if file.metadata()?.is_file() {
        file.seek_relative(-(already_read.len() as i64))?;
        return convert(Reader::open_file(&file)?, options);
    }
    let mut start = already_read.to_vec();
    (&mut file).take(16).read_to_end(&mut start)?;
    let input = start.chain(file);
    if records::is_pipe_mode(&start) || !is_perf_data(&start) {
        return convert(Reader::open_pipe(input)?, options);
    }
    // In file mode, the build ids that samples are named by come after them.
    convert(Reader::open(spool(input)?)?, options)
}

/// Copies a pipe to a temporary file without a name, which then stands at its start.
pub fn spool(mut input: impl Read) -> Result<File, Error> {
    let copied = tempfile::tempfile().and_then(|mut copy| {
        io::copy(&mut input, &mut copy)?;
        copy.rewind().map(|()| copy)
    });
    copied.map_err(|source| Error::Spool { source })
}

pub fn read_bytes(bytes: &[u8], options: &Options) -> Result<Opened, Error> {
    convert(Reader::open(io::Cursor::new(bytes))?, options)
}

//! All that a perf.data says beside its trace, read ahead so that threads can share it.

mod bpf;
mod code;
mod history;
mod index;
mod names;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kflame_perfdata::Options;
use kflame_perfdata::records::{Damage, Header, Mode, Reader, feature, in_time_order};
use kflame_perfdata::sideband::Mapping;

pub(crate) use self::code::CodeFile;
use self::code::{Code, Source};
pub use self::history::History;
pub(crate) use self::index::{Buffer, Clock, Note, NoteKind, Origin};
pub use self::index::{Index, StackSample, TraceInfo};
pub use self::names::Names;
use crate::disassembly::{self, Instruction, Isa};
use crate::flow::Space;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    PerfData(#[from] kflame_perfdata::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "it holds no branch trace and no branch stacks\n  `kflame branches record` records one"
    )]
    NoTrace,
    #[error("{0}\n  kflame reads Intel PT, Intel BTS and branch stacks, of x86-64 and arm64 code")]
    Unsupported(String),
}

pub struct Recording {
    /// The perf.data itself, for reading buffers at their offsets.
    pub file: File,
    pub header: Header,
    pub isa: Isa,
    pub index: Index,
    pub history: History,
    code: Code,
    /// Where the kernel goes on with another task's stack, if its code can be followed.
    pub(crate) switch_address: Option<u64>,
    pub damage: Option<Damage>,
}

/// The perf.data at a path, which may be a folder that `perf record --kcore` made.
pub fn data_file(path: &Path) -> PathBuf {
    match path.is_dir() {
        true => path.join("data"),
        false => path.into(),
    }
}

/// What `perf record --kcore` saved of the kernel, if the path is such a folder.
pub fn saved_kernel_file(path: &Path, name: &str) -> Option<PathBuf> {
    Some(path.join("kcore_dir").join(name)).filter(|it| it.is_file())
}

/// Adds the kernel symbols that such a folder holds, unless others were given.
pub fn with_saved_symbols(path: &Path, mut options: Options) -> Options {
    options.kallsyms = (options.kallsyms).or_else(|| saved_kernel_file(path, "kallsyms"));
    options
}

pub fn mode_of(address: u64) -> Mode {
    match address >> 63 {
        0 => Mode::User,
        _ => Mode::Kernel,
    }
}

impl Recording {
    pub fn open(path: &Path, options: &Options) -> Result<(Self, Names), Error> {
        let options = with_saved_symbols(path, options.clone());
        let kcore = saved_kernel_file(path, "kcore");
        Self::read(File::open(data_file(path))?, kcore.as_deref(), &options)
    }

    /// The file must be a regular one, and stand at its start.
    pub fn read(
        file: File,
        kcore: Option<&Path>,
        options: &Options,
    ) -> Result<(Self, Names), Error> {
        let mut reader = Reader::open_file(&file)?;
        let mut names = Names::new(reader.header(), options)?;
        let (mut index, mut history) = (Index::default(), History::default());
        in_time_order(&mut reader, |header, record| {
            let is_sound = names.machine.apply(&record)?
                && history.add(header, &record, &names.machine).is_some()
                && index.add(header, &record).is_some();
            index.damaged_records += u64::from(!is_sound);
            Ok(())
        })?;
        let damage = reader.damage();
        let header = reader.into_header();
        if index.buffers.is_empty() && index.branch_stacks == 0 {
            return Err(Error::NoTrace);
        }
        // A recording that was cut off does not say.
        let machine = header.features.text(feature::ARCH);
        let machine = machine.unwrap_or_else(|| "x86_64".into());
        let isa = Isa::named(&machine)
            .ok_or_else(|| Error::Unsupported(format!("it is of {machine:?} code")))?;
        let code = Code::find(&names.machine, &header, &history, kcore, options)?;
        let switch_address = match kcore {
            Some(_) => names.kernel_address(&header, "__switch_to")?,
            None => None,
        };
        let recording = Self {
            file,
            header,
            isa,
            index,
            history,
            code,
            switch_address,
            damage,
        };
        Ok((recording, names))
    }

    pub fn mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        Some(self.history.mapping(space, address)?.0)
    }

    /// Where the bytes at an address, and as many as can be around it, are kept.
    pub(crate) fn source(&self, space: Space, address: u64) -> Option<Source<'_>> {
        self.code.source(&self.history, space, address)
    }

    /// Fills as much of `bytes` as there is code for, and gives that part.
    pub fn read_code<'a>(&self, space: Space, address: u64, bytes: &'a mut [u8]) -> &'a [u8] {
        let mut filled = 0;
        while filled < bytes.len() {
            let at = address.wrapping_add(filled as u64);
            let source = self.source(space, at);
            match source.map_or(0, |it| it.read(at, &mut bytes[filled..])) {
                0 => break,
                count => filled += count,
            }
        }
        &bytes[..filled]
    }

    /// This reads a file, so callers remember what it gives.
    pub fn instruction(&self, space: Space, address: u64) -> Option<Instruction> {
        let mut bytes = [0; disassembly::MOST_BYTES];
        (self.isa).decode(self.read_code(space, address, &mut bytes), address)
    }
}

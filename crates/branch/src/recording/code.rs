//! Finds the bytes that ran. Other bytes would decode to other calls, so a guess is never used:
//! not even a vmlinux, whose code the kernel rewrites at boot.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use kflame_objects::{Kcore, open_regular};
use kflame_perfdata::Options;
use kflame_perfdata::bpf::Programs;
use kflame_perfdata::naming::{MappedFile, mapped_file};
use kflame_perfdata::records::{Header, Mode};
use kflame_perfdata::sideband::{ImageId, Machine};
use rustc_hash::FxHashMap;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{History, bpf, mode_of};
use crate::flow::Space;

/// It is opened for each read, since a recording can map more files than may be open.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CodeFile {
    pub path: PathBuf,
    size: u64,
}

/// Addresses whose bytes lie one after another in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source<'a> {
    pub addresses: Range<u64>,
    pub file: &'a CodeFile,
    /// That of the first address.
    pub offset: u64,
}

pub struct Code {
    files: FxHashMap<ImageId, CodeFile>,
    kcore: Option<(Kcore, CodeFile)>,
    /// The code of all BPF programs, and the offset there of each of the history's generated mappings.
    generated: (CodeFile, Vec<Option<u64>>),
    /// Holds each value of a byte at that offset, as the source of any byte that was patched.
    all_bytes: CodeFile,
    /// Code that was in no file.
    scratch: Vec<File>,
}

impl CodeFile {
    fn at(path: PathBuf) -> io::Result<Self> {
        let size = path.metadata()?.len();
        Ok(Self { path, size })
    }

    fn holding(bytes: &[u8], scratch: &mut Vec<File>) -> io::Result<Self> {
        let mut file = File::from(memfd_create("code", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        scratch.push(file);
        Self::at(path)
    }

    /// Those of `visible` that it has, if `offset` is that of the address `start`.
    fn source(&self, start: u64, offset: u64, visible: Range<u64>) -> Option<Source<'_>> {
        let end = start.saturating_add(self.size.checked_sub(offset)?);
        let addresses = visible.start.max(start)..visible.end.min(end);
        Some(Source {
            offset: offset.checked_add(addresses.start - start)?,
            addresses,
            file: self,
        })
    }
}

impl Source<'_> {
    /// Gives the number of bytes read.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        let count = (self.addresses.end - address).min(bytes.len() as u64) as usize;
        let offset = self.offset + (address - self.addresses.start);
        let file = open_regular(&self.file.path, |_| true);
        (file.and_then(|it| it.read_at(&mut bytes[..count], offset))).unwrap_or(0)
    }
}

impl Code {
    pub(super) fn find(
        machine: &Machine,
        header: &Header,
        history: &History,
        kcore: Option<&Path>,
        options: &Options,
    ) -> io::Result<Self> {
        let mut scratch = Vec::new();
        let read_kcore = |path: &Path| {
            io::Result::Ok((Kcore::new(File::open(path)?)?, CodeFile::at(path.into())?))
        };
        let (bpf_code, offsets) = bpf::lay_out(&Programs::of(&header.features), history, machine);
        let mut code = Self {
            files: FxHashMap::default(),
            kcore: kcore.map(read_kcore).transpose()?,
            generated: (CodeFile::holding(&bpf_code, &mut scratch)?, offsets),
            all_bytes: CodeFile::holding(&Vec::from_iter(0..=u8::MAX), &mut scratch)?,
            scratch,
        };
        let mut images: Vec<ImageId> = history.user_mappings().map(|it| it.image).collect();
        images.sort_unstable();
        images.dedup();
        for image in images {
            let file = match mapped_file(machine, &header.features, image, options) {
                Some(MappedFile::At(path)) => CodeFile::at(path)?,
                Some(MappedFile::Bytes(bytes)) => CodeFile::holding(&bytes, &mut code.scratch)?,
                None => continue,
            };
            code.files.insert(image, file);
        }
        Ok(code)
    }

    pub(super) fn source(
        &self,
        history: &History,
        space: Space,
        address: u64,
    ) -> Option<Source<'_>> {
        let source = match mode_of(address) {
            Mode::Kernel => self.kernel_source(history, space, address),
            _ => {
                let (mapping, visible) = history.mapping(space, address)?;
                (self.files.get(&mapping.image)?).source(mapping.start, mapping.offset, visible)
            }
        };
        source.filter(|it| it.addresses.contains(&address))
    }

    fn kernel_source(&self, history: &History, space: Space, address: u64) -> Option<Source<'_>> {
        if let Some(pokes) = history.pokes.get(&address) {
            let value = match pokes.partition_point(|it| it.time <= space.time) {
                0 => pokes[0].old,
                done => pokes[done - 1].new,
            };
            if let Some(value) = value {
                let only = address..address.checked_add(1)?;
                return self.all_bytes.source(address, value.into(), only);
            }
        }
        let mapped = history.mapping(space, address);
        let mut visible = mapped.as_ref().map_or(0..u64::MAX, |it| it.1.clone());
        if let Some((&before, _)) = history.pokes.range(..address).next_back() {
            visible.start = visible.start.max(before + 1);
        }
        if let Some((&after, _)) = history.pokes.range(address.checked_add(1)?..).next() {
            visible.end = visible.end.min(after);
        }
        let mut generated = history.generated.iter().zip(&self.generated.1);
        let found = mapped.and_then(|(mapping, _)| {
            generated.rfind(|(it, _)| it.mapping == mapping && it.from <= space.time)
        });
        match found {
            Some((placed, &Some(offset))) => {
                return (self.generated.0).source(placed.mapping.start, offset, visible);
            }
            // The kernel's code is copied first, so it lacks what was loaded later.
            Some((placed, None)) if placed.from != 0 => return None,
            _ => {}
        }
        let (kcore, file) = self.kcore.as_ref()?;
        let (addresses, offset) = kcore.segment(address)?;
        visible.end = visible.end.min(addresses.end);
        file.source(addresses.start, offset, visible)
    }
}

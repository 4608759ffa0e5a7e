//! An ELF file with DWARF, checked against a build id.

use std::fs::{File, Metadata};
use std::io::BufReader;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectKind, ObjectSection, ReadRef};

use super::relocation;
use crate::build_id::hex;
use crate::{open_regular, unpacked};

/// Several times the largest section of a distribution's kernel.
const MOST_UNPACKED_BYTES: u64 = 4 << 30;

/// Large, and of no use for lines and functions.
const UNUSED: [SectionId; 6] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugNames,
    SectionId::DebugTypes,
];

const MOST_FILE_BYTES: u64 = 8 << 30;
const NOT_ELF: &str = "it is not a whole ELF file (a compressed vmlinuz has no DWARF)";

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// A vmlinux or a module. Errors are causes, to follow "cannot use FILE: ".
pub struct DebugElf {
    path: PathBuf,
    file: File,
    opened: Metadata,
    headers: Headers,
    /// A copy, since a mapping would fault or change if the file were overwritten during a run.
    bytes: Bytes,
}

type Bytes = OnceLock<Result<Arc<Vec<u8>>, String>>;

struct Headers {
    has_dwarf: bool,
    /// The places of the sections that nothing reads, in order.
    unused: Vec<Range<usize>>,
}

/// The DWARF of a [`DebugElf`], unpacked and relocated.
pub struct Sections {
    file: Arc<Vec<u8>>,
    sections: DwarfSections<Section>,
    endian: RunTimeEndian,
}

enum Section {
    InFile(Range<usize>),
    Copied(Vec<u8>),
}

impl Headers {
    fn read<'a>(data: impl ReadRef<'a>, build_id: &[u8], whose: &str) -> Result<Self, String> {
        let elf = object::File::parse(data).or(Err(NOT_ELF))?;
        let own = elf.build_id().ok().flatten().ok_or("it has no build id")?;
        if own != build_id {
            let (own, wanted) = (hex(own), hex(build_id));
            return Err(format!("its build id is {own}, and {whose}'s is {wanted}"));
        }
        let is_unused = |name: &str| name == ".text" || UNUSED.iter().any(|it| it.name() == name);
        let unused = elf.sections().filter(|it| it.name().is_ok_and(is_unused));
        let range =
            |(start, bytes): (u64, u64)| start as usize..start.saturating_add(bytes) as usize;
        let mut unused: Vec<_> = unused.filter_map(|it| it.file_range()).map(range).collect();
        unused.sort_by_key(|it| it.start);
        let has_dwarf = elf.section_by_name(".debug_info").is_some();
        Ok(Self { has_dwarf, unused })
    }
}

impl DebugElf {
    /// Reads only the headers. `whose` is the owner of `build_id`, such as "the running kernel".
    pub fn open(path: &Path, build_id: &[u8], whose: &str) -> Result<Self, String> {
        let file = open_regular(path, |_| true).map_err(|it| it.to_string())?;
        let headers = Headers::read(&object::ReadCache::new(&file), build_id, whose)?;
        Self::new(path, file, headers, OnceLock::new())
    }

    /// The module may be compressed. `None` if the file is not that build, or has no DWARF.
    pub(super) fn open_module(path: &Path, build_id: &[u8]) -> Result<Option<Self>, String> {
        let Ok(file) = open_regular(path, |_| true) else {
            return Ok(None);
        };
        let opened = match unpacked(BufReader::new(&file))? {
            Some(bytes) => Headers::read(&bytes[..], build_id, "")
                .and_then(|headers| Self::new(path, file, headers, Ok(Arc::new(bytes)).into())),
            None => Self::open(path, build_id, ""),
        };
        Ok(opened.and_then(Self::with_dwarf).ok())
    }

    fn new(path: &Path, file: File, headers: Headers, bytes: Bytes) -> Result<Self, String> {
        Ok(Self {
            path: path.to_owned(),
            opened: file.metadata().map_err(|it| it.to_string())?,
            file,
            headers,
            bytes,
        })
    }

    /// Refuses a file that has been stripped.
    pub fn with_dwarf(self) -> Result<Self, String> {
        (self.headers.has_dwarf)
            .then_some(self)
            .ok_or("it has no DWARF".into())
    }

    fn bytes(&self) -> Result<&Arc<Vec<u8>>, String> {
        let read = || {
            self.read()
                .map(Arc::new)
                .ok_or("it was overwritten, or cannot be read".into())
        };
        self.bytes.get_or_init(read).as_ref().map_err(String::clone)
    }

    /// The unused sections stay zeros, which take no memory.
    fn read(&self) -> Option<Vec<u8>> {
        let length = Some(self.opened.len()).filter(|&it| it <= MOST_FILE_BYTES)? as usize;
        let (mut bytes, mut start) = (vec![0; length], 0);
        for unused in self.headers.unused.iter().chain([&(length..length)]) {
            if let Some(part) = bytes.get_mut(start..unused.start.min(length)) {
                self.file.read_exact_at(part, start as u64).ok()?;
            }
            start = start.max(unused.end);
        }
        let now = self.file.metadata().ok()?;
        (now.modified().ok() == self.opened.modified().ok()).then_some(bytes)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn elf(&self) -> Result<object::File<'_>, String> {
        object::File::parse(&self.bytes()?[..]).or(Err(NOT_ELF.into()))
    }

    pub fn sections(&self) -> Result<Sections, String> {
        let elf = self.elf()?;
        let sections = DwarfSections::load(|id| {
            section(&elf, id).map_err(|cause| format!("its {} is unreadable: {cause}", id.name()))
        })?;
        Ok(Sections {
            file: Arc::clone(self.bytes()?),
            sections,
            endian: match elf.is_little_endian() {
                true => RunTimeEndian::Little,
                false => RunTimeEndian::Big,
            },
        })
    }
}

impl Sections {
    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.sections.borrow(|section| {
            let bytes = match section {
                Section::InFile(range) => &self.file[range.clone()],
                Section::Copied(bytes) => bytes,
            };
            EndianSlice::new(bytes, self.endian)
        })
    }
}

fn section(elf: &object::File, id: SectionId) -> Result<Section, Box<dyn std::error::Error>> {
    let found = elf.section_by_name(id.name());
    let Some(section) = found.filter(|_| !UNUSED.contains(&id)) else {
        return Ok(Section::Copied(Vec::new()));
    };
    let stored = section.compressed_data()?;
    if stored.uncompressed_size > MOST_UNPACKED_BYTES {
        return Err("it is larger than 4 GiB".into());
    }
    let is_module = elf.kind() == ObjectKind::Relocatable;
    if stored.format == CompressionFormat::None && !is_module && !stored.data.is_empty() {
        let start = usize::try_from(section.compressed_file_range()?.offset)?;
        return Ok(Section::InFile(start..start + stored.data.len()));
    }
    let mut bytes = stored.decompress()?.into_owned();
    if is_module {
        relocation::apply(elf, &section, &mut bytes)?;
    }
    Ok(Section::Copied(bytes))
}

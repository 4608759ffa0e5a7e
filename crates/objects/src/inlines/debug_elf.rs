//! An ELF file with DWARF, checked against a build id.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use memmap2::Mmap;
use object::{CompressionFormat, Object, ObjectKind, ObjectSection};

use super::relocation;
use crate::build_id::hex;
use crate::open_regular;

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

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// A vmlinux or a module. Errors are causes, to follow "cannot use FILE: ".
pub struct DebugElf {
    path: PathBuf,
    bytes: Arc<Mmap>,
}

/// The DWARF of a [`DebugElf`], unpacked and relocated.
pub struct Sections {
    file: Arc<Mmap>,
    sections: DwarfSections<Section>,
    endian: RunTimeEndian,
}

enum Section {
    InFile(Range<usize>),
    Copied(Vec<u8>),
}

impl DebugElf {
    /// Reads only the headers. `whose` is the owner of `build_id`, such as "the running kernel".
    pub fn open(path: &Path, build_id: &[u8], whose: &str) -> Result<Self, String> {
        let file = open_regular(path, |_| true).map_err(|it| it.to_string())?;
        // SAFETY: the map is only read, and linkers and package managers replace a file rather
        // than rewrite it. Mapping spares reading hundreds of megabytes for a few pages of them.
        let bytes = unsafe { Mmap::map(&file) }.map_err(|it| it.to_string())?;
        let this = Self {
            path: path.to_owned(),
            bytes: Arc::new(bytes),
        };
        let elf = this.elf()?;
        let own = elf.build_id().ok().flatten().ok_or("it has no build id")?;
        if own != build_id {
            let (own, wanted) = (hex(own), hex(build_id));
            return Err(format!("its build id is {own}, and {whose}'s is {wanted}"));
        }
        Ok(this)
    }

    /// Refuses a file that has been stripped.
    pub fn with_dwarf(self) -> Result<Self, String> {
        let has_dwarf = self.elf()?.section_by_name(".debug_info").is_some();
        has_dwarf.then_some(self).ok_or("it has no DWARF".into())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn elf(&self) -> Result<object::File<'_>, String> {
        object::File::parse(&**self.bytes)
            .map_err(|_| "it is not a whole ELF file (a compressed vmlinuz has no DWARF)".into())
    }

    pub fn sections(&self) -> Result<Sections, String> {
        let elf = self.elf()?;
        let sections = DwarfSections::load(|id| {
            section(&elf, id).map_err(|cause| format!("its {} is unreadable: {cause}", id.name()))
        })?;
        Ok(Sections {
            file: Arc::clone(&self.bytes),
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

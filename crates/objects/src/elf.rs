//! What one ELF file says of its functions.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, elf};

use crate::file::Rationed;
use crate::plt::{self, Callee, Stub};
use crate::{Alias, vdso};

/// Longer names are cut.
const LONGEST_SYMBOL: usize = 4096;

struct Segment {
    file_offset: u64,
    bytes: u64,
    address: u64,
}

#[derive(Clone, Copy)]
struct Function {
    start: u64,
    bytes: u64,
    /// An offset into `names`.
    name: u32,
    is_local: bool,
    is_weak: bool,
}

#[derive(Default)]
pub(crate) struct Tables {
    pub build_id: Option<Vec<u8>>,
    segments: Vec<Segment>,
    /// The addresses of the executable segments, which a debug file keeps too.
    pub code: Vec<Range<u64>>,
    /// By their starts.
    functions: Vec<Function>,
    names: Vec<u8>,
    stubs: Vec<Stub>,
}

impl Tables {
    pub fn read(file: &File) -> io::Result<Self> {
        let data = &Rationed::new(file);
        let tables = match FileKind::parse(data) {
            Ok(FileKind::Elf32) => Self::parse::<elf::FileHeader32<Endianness>>(data),
            _ => Self::parse::<elf::FileHeader64<Endianness>>(data),
        };
        tables.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub fn bytes_held(&self) -> usize {
        let stub_bytes = |stub: &Stub| match &stub.callee {
            Callee::Named(name) => size_of::<Stub>() + name.len(),
            Callee::At(_) => size_of::<Stub>(),
        };
        self.names.capacity()
            + self.stubs.iter().map(stub_bytes).sum::<usize>()
            + self.functions.capacity() * size_of::<Function>()
            + self.segments.capacity() * size_of::<Segment>()
            + self.build_id.as_ref().map_or(0, Vec::capacity)
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = file_offset.checked_sub(segment.file_offset)?;
            segment
                .address
                .checked_add(within)
                .filter(|_| within < segment.bytes)
        })
    }

    /// Its name and start.
    pub fn function_at(&self, address: u64, alias: Alias) -> Option<(&[u8], u64)> {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        let start = before.last()?.start;
        let aliases = before[before.partition_point(|it| it.start < start)..].iter();
        let named = aliases
            .filter(|it| address - start < it.bytes)
            .filter_map(|it| Some((name_in(&self.names, it.name)?, it)));
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        let (name, _) = match alias {
            Alias::Plainest => {
                named.min_by_key(|&(name, it)| (underscores(name), it.is_local, name.len(), name))
            }
            Alias::AsPerf => named.min_by_key(|&(name, it)| {
                (
                    it.is_weak,
                    it.is_local,
                    underscores(name),
                    Reverse(name.len()),
                )
            }),
        }?;
        Some((name, start))
    }

    pub fn stub_at(&self, address: u64) -> Option<&Stub> {
        let after = (self.stubs).partition_point(|it| it.addresses.start <= address);
        (self.stubs[..after].last()).filter(|it| it.addresses.contains(&address))
    }

    fn parse<Elf: FileHeader<Endian = Endianness>>(data: &Rationed<'_>) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let mut tables = Self::default();
        for segment in header.program_headers(endian, data)? {
            if segment.p_type(endian) == elf::PT_LOAD {
                tables.segments.push(Segment {
                    file_offset: segment.p_offset(endian).into(),
                    bytes: segment.p_filesz(endian).into(),
                    address: segment.p_vaddr(endian).into(),
                });
                if segment.p_flags(endian).contains(elf::PF_X) {
                    let start: u64 = segment.p_vaddr(endian).into();
                    let end = start.saturating_add(segment.p_memsz(endian).into());
                    tables.code.push(start..end);
                }
            }
        }

        let sections = header.section_headers(endian, data)?;
        tables.build_id = build_id::<Elf>(sections, endian, data);

        // A damaged PLT costs only its own names.
        tables.stubs = plt::stubs(header, data).unwrap_or_default();

        // The full table holds all that the dynamic one does.
        let of_type = |kind| sections.iter().find(|it| it.sh_type(endian) == kind);
        let Some(table) = of_type(elf::SHT_SYMTAB).or_else(|| of_type(elf::SHT_DYNSYM)) else {
            return Ok(tables);
        };
        if let Some(names) = sections.get(table.sh_link(endian) as usize) {
            tables.names = names.data(endian, data)?.to_vec();
        }
        let symbols: &[Elf::Sym] = table.data_as_array(endian, data)?;
        let functions = symbols.iter().filter(|symbol| {
            [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&symbol.st_type())
                && !symbol.is_undefined(endian)
        });
        let functions = functions.map(|symbol| Function {
            start: symbol.st_value(endian).into(),
            bytes: symbol.st_size(endian).into(),
            name: symbol.st_name(endian),
            is_local: symbol.is_local(),
            is_weak: symbol.is_weak(),
        });
        tables.functions = functions.filter(|it| it.bytes > 0).collect();
        tables.functions.sort_by_key(|it| it.start);
        if vdso::has_soname(&tables.names) {
            tables.add_bodies(|entry| vdso::body(header, data, entry));
        }
        Ok(tables)
    }

    /// Gives a function's names to the body that it jumps to, unless another one jumps there too.
    fn add_bodies(&mut self, body_of: impl Fn(Range<u64>) -> Option<Range<u64>>) {
        const MOST_ENTRIES: usize = 64;
        let with_body = |it: &Function| {
            let body = body_of(it.start..it.start.checked_add(it.bytes)?)?;
            let has_name = self.function_at(body.start, Alias::Plainest).is_some();
            (!has_name).then_some((*it, body))
        };
        let entries = self.functions.iter().take(MOST_ENTRIES);
        let bodies = Vec::from_iter(entries.filter_map(with_body));
        for (entry, body) in &bodies {
            if (bodies.iter()).all(|(other, its)| its != body || other.start == entry.start) {
                self.functions.push(Function {
                    start: body.start,
                    bytes: body.end.saturating_sub(body.start),
                    ..*entry
                });
            }
        }
        self.functions.sort_by_key(|it| it.start);
    }
}

/// The name at an offset into a table of strings.
pub(crate) fn name_in(names: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = names.get(offset as usize..)?;
    let mut names = rest[..rest.len().min(LONGEST_SYMBOL)].split(|&byte| byte == 0);
    names.next().filter(|name| !name.is_empty())
}

pub(crate) fn section_named<'a, Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    data: &'a Rationed<'_>,
    name: &str,
) -> Option<&'a Elf::SectionHeader> {
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, data).ok()?;
    let names = sections.get(header.shstrndx(endian, data).ok()? as usize)?;
    let names = names.data(endian, data).ok()?;
    (sections.iter()).find(|it| name_in(names, it.sh_name(endian)) == Some(name.as_bytes()))
}

/// Reads no more of the file than it must.
pub fn build_id_of(file: &File) -> Option<Vec<u8>> {
    fn read<Elf: FileHeader<Endian = Endianness>>(data: &Rationed<'_>) -> Option<Vec<u8>> {
        let header = Elf::parse(data).ok()?;
        let endian = header.endian().ok()?;
        build_id::<Elf>(header.section_headers(endian, data).ok()?, endian, data)
    }
    let data = &Rationed::new(file);
    read::<elf::FileHeader64<Endianness>>(data)
        .or_else(|| read::<elf::FileHeader32<Endianness>>(data))
}

pub(crate) fn build_id<Elf: FileHeader<Endian = Endianness>>(
    sections: &[Elf::SectionHeader],
    endian: Endianness,
    data: &Rationed<'_>,
) -> Option<Vec<u8>> {
    sections.iter().find_map(|section| {
        let mut notes = section.notes(endian, data).ok()??;
        let note = std::iter::from_fn(|| notes.next().ok()?).find(|note| {
            note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
        });
        Some(note?.desc().to_vec())
    })
}

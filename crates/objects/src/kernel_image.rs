//! The symbols of a vmlinux or a module's file, as kallsyms would list them.

use std::fmt::Write;
use std::fs::File;
use std::io;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, elf};

use crate::Kallsyms;
use crate::elf::build_id;
use crate::file::Rationed;

/// The kernel's own limit.
const LONGEST_SYMBOL: usize = 512;
const MOST_TEXT: usize = 256 << 20;

pub struct KernelImage {
    pub build_id: Option<Vec<u8>>,
    /// At their linked addresses. Of a module, only `.text`, as if at [`Self::MODULE_START`].
    pub symbols: Kallsyms,
}

impl KernelImage {
    /// Not 0, which kallsyms keeps for hidden addresses.
    pub const MODULE_START: u64 = 0x1000;

    pub fn read(file: &File) -> io::Result<Self> {
        let data = &Rationed::new(file);
        let image = match FileKind::parse(data) {
            Ok(FileKind::Elf32) => Self::parse::<elf::FileHeader32<Endianness>>(data),
            _ => Self::parse::<elf::FileHeader64<Endianness>>(data),
        };
        image.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    fn parse<Elf: FileHeader<Endian = Endianness>>(data: &Rationed<'_>) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.section_headers(endian, data)?;
        let contents = |index: u32| match sections.get(index as usize) {
            Some(section) => section.data(endian, data),
            None => Ok(&[][..]),
        };
        let is_code = |section: &Elf::SectionHeader| {
            section.sh_flags(endian).contains(elf::SHF_EXECINSTR)
                && section.sh_size(endian).into() > 0
        };

        // The loader puts a module's first section of code at its start. Where the others go
        // depends on the kernel.
        let is_module = header.e_type(endian) == elf::ET_REL;
        let section_names = contents(header.shstrndx(endian, data)?)?;
        let first_code = sections.iter().position(is_code);
        let module_text = first_code
            .filter(|&it| name_at(section_names, sections[it].sh_name(endian)) == Some(".text"));

        let mut found = Vec::new();
        let has_symbols = |it: &&Elf::SectionHeader| it.sh_type(endian) == elf::SHT_SYMTAB;
        if let Some(table) = sections.iter().find(has_symbols) {
            let names = contents(table.sh_link(endian))?;
            for symbol in table.data_as_array::<Elf::Sym, _>(endian, data)? {
                let index = usize::from(symbol.st_shndx(endian).0);
                let wanted = sections.get(index).is_some_and(is_code)
                    && (!is_module || Some(index) == module_text)
                    && [elf::STT_FUNC, elf::STT_NOTYPE].contains(&symbol.st_type());
                let name = name_at(names, symbol.st_name(endian));
                // Arm's `$x` and the assembler's `.L1` are not functions.
                if let Some(name) = name.filter(|it| wanted && !it.starts_with(['$', '.'])) {
                    found.push((symbol.st_value(endian).into(), symbol.is_weak(), name));
                }
            }
        }
        if let Some(index) = module_text.filter(|_| is_module && !found.is_empty()) {
            found.push((sections[index].sh_size(endian).into(), false, "_etext"));
        }

        // The order in which the kernel lists aliases.
        found.sort_by_key(|&(address, is_weak, name): &(u64, _, _)| {
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            (address, is_weak, underscores, name)
        });
        let start = if is_module { Self::MODULE_START } else { 0 };
        let mut text = String::new();
        for (address, _, name) in found {
            if text.len() < MOST_TEXT {
                let _ = writeln!(text, "{:016x} T {name}", address.wrapping_add(start));
            }
        }
        Ok(Self {
            build_id: build_id::<Elf>(sections, endian, data),
            symbols: Kallsyms::parse(text),
        })
    }
}

fn name_at(names: &[u8], offset: u32) -> Option<&str> {
    let rest = names.get(offset as usize..)?;
    let length = memchr::memchr(0, &rest[..rest.len().min(LONGEST_SYMBOL)])?;
    str::from_utf8(&rest[..length])
        .ok()
        .filter(|it| !it.is_empty())
}

//! PLT stubs. They have no symbols, so each is named by the relocation of the GOT slot that it
//! jumps through. That holds however a linker lays them out.

use std::ops::Range;

use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};
use object::{Endianness, elf};
use rustc_hash::FxHashMap;

use crate::elf::{name_in, section_named};
use crate::file::Rationed;

/// Far more than the largest programs have.
const MOST_CODE_BYTES: usize = 4 << 20;
const MOST_NAME_BYTES: usize = 16 << 20;

pub(crate) enum Callee {
    Named(Box<[u8]>),
    /// An ifunc of the same file, by the address of its resolver.
    At(u64),
}

pub(crate) struct Stub {
    pub addresses: Range<u64>,
    pub callee: Callee,
}

/// Each stub's addresses, with a slot that it may jump through.
type Jumps = Vec<(Range<u64>, u64)>;

/// In address order. Only x86's and arm64's are known.
pub(crate) fn stubs<Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    data: &Rationed<'_>,
) -> object::Result<Vec<Stub>> {
    let endian = header.endian()?;
    let sections = header.section_headers(endian, data)?;
    let named = |name| section_named(header, data, name);
    let got = named(".got.plt").or_else(|| named(".got"));
    let got = got.map_or(0, |it| it.sh_addr(endian).into());
    let mut jumps = Jumps::new();
    for section in [".plt", ".plt.sec", ".plt.got", ".iplt"].map(named) {
        let Some(section) = section else { continue };
        let (start, code) = (section.sh_addr(endian).into(), section.data(endian, data)?);
        if code.len() > MOST_CODE_BYTES || start.checked_add(2 * code.len() as u64).is_none() {
            continue;
        }
        match header.e_machine(endian) {
            elf::EM_X86_64 => x86_jumps(start, code, None, &mut jumps),
            elf::EM_386 => x86_jumps(start, code, Some(got), &mut jumps),
            elf::EM_AARCH64 => arm64_jumps(start, code, &mut jumps),
            _ => {}
        }
    }

    let mut by_slot = FxHashMap::from_iter(jumps.into_iter().map(|(stub, slot)| (slot, stub)));
    let (mut stubs, mut name_bytes) = (Vec::new(), 0);
    // The second is large, and only `.plt.got` needs it.
    let others = named(".plt.got").and_then(|_| named(".rela.dyn").or_else(|| named(".rel.dyn")));
    let own = [".rela.plt", ".rel.plt", ".rela.iplt"].map(named);
    for section in own.into_iter().chain([others]).flatten() {
        let (mut symbols, mut names): (&[Elf::Sym], &[u8]) = (&[], &[]);
        let linked = |from: &Elf::SectionHeader| sections.get(from.sh_link(endian) as usize);
        if let Some(table) = linked(section).filter(|it| it.sh_type(endian) == elf::SHT_DYNSYM) {
            symbols = table.data_as_array(endian, data)?;
            names = linked(table).map_or(Ok(names), |it| it.data(endian, data))?;
        }
        let with_addends = section.rela(endian, data)?.map_or(&[][..], |it| it.0);
        let with_addends = with_addends.iter().map(|it| {
            let addend: i64 = it.r_addend(endian).into();
            let slot: u64 = it.r_offset(endian).into();
            (slot, it.r_sym(endian, false), Some(addend as u64))
        });
        let without = section.rel(endian, data)?.map_or(&[][..], |it| it.0);
        let without =
            (without.iter()).map(|it| (it.r_offset(endian).into(), it.r_sym(endian), None));
        for (slot, symbol, addend) in with_addends.chain(without) {
            let Some(addresses) = by_slot.remove(&slot) else {
                continue;
            };
            let callee = match symbol {
                0 => addend.map(Callee::At),
                _ => (symbols.get(symbol as usize))
                    .and_then(|it| name_in(names, it.st_name(endian)))
                    .filter(|_| name_bytes < MOST_NAME_BYTES)
                    .inspect(|name| name_bytes += name.len())
                    .map(|name| Callee::Named(name.into())),
            };
            stubs.extend(callee.map(|callee| Stub { addresses, callee }));
        }
    }
    stubs.sort_by_key(|it| it.addresses.start);
    Ok(stubs)
}

/// `got` is where `%ebx` points in 32-bit code.
fn x86_jumps(start: u64, code: &[u8], got: Option<u64>, jumps: &mut Jumps) {
    let mut at = 0;
    while let Some(rest) = code.get(at..).filter(|it| it.len() >= 8) {
        let bytes = match rest {
            [0xff, _, _, _, _, _, 0x66, 0x90, ..] | [0xf2, 0xff, _, _, _, _, _, 0x90, ..] => 8,
            _ => rest.len().min(16),
        };
        let stub = start + at as u64..start + (at + bytes) as u64;
        // What only looks like a jump leads to no relocation.
        for (next, window) in (stub.start + 6..).zip(rest[..bytes].windows(6)) {
            let &[0xff, form, a, b, c, d] = window else {
                continue;
            };
            let base = match (form, got) {
                (0x25, None) => next,
                (0x25, Some(_)) => 0,
                (0xa3, Some(got)) => got,
                _ => continue,
            };
            let slot = base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            jumps.push((stub.clone(), slot));
        }
        at += bytes;
    }
}

/// A stub is `adrp x16; ldr x17, [x16, #offset]; ...; br x17`, perhaps after `bti c`.
fn arm64_jumps(start: u64, code: &[u8], jumps: &mut Jumps) {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let words = Vec::from_iter(code.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)));
    let address = |index: usize| start + 4 * index as u64;
    for (index, pair) in words.windows(2).enumerate() {
        let (adrp, load) = (pair[0], pair[1]);
        if adrp & 0x9f00_001f == 0x9000_0010
            && load & 0xffc0_03ff == 0xf940_0211
            && let Some(jump) = words[index..].iter().take(5).position(|&it| it == BR_X17)
        {
            let pages = (((adrp >> 5 << 2 | adrp >> 29 & 3) << 11) as i32) >> 11;
            let page = (address(index) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
            let slot = page.wrapping_add(8 * u64::from(load >> 10 & 0xfff));
            let first = index - usize::from(words[..index].last() == Some(&BTI_C));
            jumps.push((address(first)..address(index + jump + 1), slot));
        }
    }
}

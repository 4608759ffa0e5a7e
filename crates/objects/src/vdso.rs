//! The vDSO has symbols only for its entry points, and a compiler often makes one of those a
//! mere jump to the function that does the work.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, elf};

use crate::elf::section_named;
use crate::file::Rationed;

/// A vDSO's strings are no longer than this.
const MOST_NAME_BYTES: usize = 4096;
/// Nor are its code and its unwind table.
const MOST_SECTION_BYTES: u64 = 64 << 10;

/// `names` is a file's table of dynamic strings.
pub(crate) fn has_soname(names: &[u8]) -> bool {
    let is_soname = |name: &[u8]| name == b"linux-vdso.so.1" || name == b"linux-gate.so.1";
    names.len() <= MOST_NAME_BYTES && names.split(|&byte| byte == 0).any(is_soname)
}

/// If the function at `entry` only jumps to another, that one's extent by the unwind table.
pub(crate) fn body<Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    data: &Rationed<'_>,
    entry: Range<u64>,
) -> Option<Range<u64>> {
    let endian = header.endian().ok()?;
    let section = |name| {
        let found = section_named(header, data, name)?;
        let found = Some(found).filter(|it| it.sh_size(endian).into() <= MOST_SECTION_BYTES)?;
        let start: u64 = found.sh_addr(endian).into();
        Some((start, found.data(endian, data).ok()?))
    };
    let (text_start, text) = section(".text")?;
    let offset = |address: u64| usize::try_from(address.checked_sub(text_start)?).ok();
    let code = text.get(offset(entry.start)?..offset(entry.end)?)?;
    let from_end = match header.e_machine(endian) {
        elf::EM_X86_64 | elf::EM_386 => x86_jump(code)?,
        elf::EM_AARCH64 => arm64_jump(code)?,
        _ => return None,
    };
    let target = entry.end.checked_add_signed(from_end.into())?;

    let (frames_start, frames) = section(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(frames_start);
    let frames = EhFrame::new(frames, LittleEndian);
    let function = (frames.fde_for_address(&bases, target, EhFrame::cie_from_offset)).ok()?;
    (function.initial_address() == target).then(|| target..function.end_address())
}

fn x86_jump(code: &[u8]) -> Option<i32> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    match *code.strip_prefix(&ENDBR64).unwrap_or(code) {
        [0xe9, a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d])),
        [0xeb, distance] => Some((distance as i8).into()),
        _ => None,
    }
}

/// Hints, such as `bti c`, and then `b`.
fn arm64_jump(code: &[u8]) -> Option<i32> {
    let (&last, others) = code.as_chunks().0.split_last()?;
    let is_hint = |&word: &[u8; 4]| u32::from_le_bytes(word) & 0xffff_f01f == 0xd503_201f;
    let jump = u32::from_le_bytes(last);
    (jump >> 26 == 5 && others.iter().all(is_hint)).then(|| (((jump << 6) as i32) >> 4) - 4)
}

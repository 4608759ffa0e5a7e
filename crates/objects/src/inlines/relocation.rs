//! A module is not linked: each of its sections starts at 0, and its DWARF has holes in place of
//! addresses. This gives the sections addresses of their own, and fills the holes.

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

/// Room for each section, such that even thousands of them have 64-bit addresses that never meet.
const SECTION_SPAN: u64 = 1 << 32;

/// Whether the symbol is in a section of instructions. A separate debug file keeps the flags of
/// such a section, though not its bytes.
pub(super) fn is_code(elf: &object::File, symbol: &object::Symbol) -> bool {
    let section = symbol.section_index().map(|it| elf.section_by_index(it));
    matches!(
        section.and_then(Result::ok).map(|it| it.flags()),
        Some(object::SectionFlags::Elf { sh_flags, .. })
            if sh_flags.contains(object::elf::SHF_EXECINSTR)
    )
}

/// The address by which the DWARF knows a symbol.
pub(super) fn address(elf: &object::File, symbol: &object::Symbol) -> u64 {
    let moves = elf.kind() == ObjectKind::Relocatable && is_code(elf, symbol);
    let section = symbol.section_index().filter(|_| moves);
    let start = section.map_or(0, |index| (index.0 as u64).wrapping_mul(SECTION_SPAN));
    start.wrapping_add(symbol.address())
}

pub(super) fn apply(
    elf: &object::File,
    section: &object::Section,
    bytes: &mut [u8],
) -> Result<(), &'static str> {
    const UNKNOWN: &str = "it has relocations that kflame does not know";
    const DAMAGED: &str = "a relocation is damaged";
    if !elf.is_64() {
        return Err("it is of a 32-bit module");
    }
    for (offset, relocation) in section.relocations() {
        let width = match (relocation.kind(), relocation.size()) {
            (RelocationKind::None, _) => continue,
            (RelocationKind::Absolute, 32) => 4,
            (RelocationKind::Absolute, 64) => 8,
            _ => return Err(UNKNOWN),
        };
        let target = match relocation.target() {
            _ if relocation.has_implicit_addend() => return Err(UNKNOWN),
            RelocationTarget::Symbol(index) => {
                address(elf, &elf.symbol_by_index(index).map_err(|_| DAMAGED)?)
            }
            RelocationTarget::Absolute => 0,
            _ => return Err(UNKNOWN),
        };
        let value = target.wrapping_add_signed(relocation.addend());
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|it| bytes.get_mut(it..));
        let hole = rest.and_then(|it| it.get_mut(..width)).ok_or(DAMAGED)?;
        hole.copy_from_slice(&value.to_le_bytes()[..width]);
        if !elf.is_little_endian() {
            hole.reverse();
        }
    }
    Ok(())
}

//! The names and source lines in a program's BTF.

use crate::records::Cursor;

/// The kernel's limit for a name. It keeps a damaged file's texts from filling memory.
const LONGEST_TEXT: usize = 512;

pub struct Btf<'a> {
    /// Where each type's name is, from the type with id 1 on.
    names: Vec<u32>,
    strings: Cursor<'a>,
}

impl<'a> Btf<'a> {
    pub fn parse(whole: Cursor<'a>) -> Option<Self> {
        const MAGIC: u16 = 0xeb9f;
        let (mut header, mut body) = (whole, whole);
        let (magic, _version_and_flags) = (header.u16()?, header.u16()?);
        body.bytes(header.u32()?.into())
            .filter(|_| magic == MAGIC)?;
        let mut section = || {
            let mut from = body;
            from.bytes(header.u32()?.into())?;
            from.part(header.u32()?.into())
        };
        let (mut types, strings) = (section()?, section()?);
        let names = std::iter::from_fn(|| next_name(&mut types)).collect();
        Some(Self { names, strings })
    }

    pub(super) fn text(&self, offset: u32) -> Option<String> {
        let mut text = self.strings;
        text.bytes(offset.into())?;
        Some(text.part(text.rest.len().min(LONGEST_TEXT) as u64)?.text())
    }

    pub(super) fn type_name(&self, id: u32) -> Option<String> {
        self.text(*self.names.get(id.checked_sub(1)? as usize)?)
    }
}

/// Moves past one type. A kind of unknown size ends the list.
fn next_name(types: &mut Cursor) -> Option<u32> {
    let (name, info, _size) = (types.u32()?, types.u32()?, types.u32()?);
    let members = u64::from(info & 0xffff);
    types.bytes(match info >> 24 & 0x1f {
        // Integers, variables and tags of declarations.
        1 | 14 | 17 => 4,
        // Arrays.
        3 => 12,
        // Structures, unions, data sections and 64-bit enumerations.
        4 | 5 | 15 | 19 => 12 * members,
        // Enumerations and prototypes.
        6 | 13 => 8 * members,
        2 | 7..=12 | 16 | 18 => 0,
        _ => return None,
    })?;
    Some(name)
}

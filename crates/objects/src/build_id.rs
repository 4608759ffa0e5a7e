//! Build ids, and where they lead.

use std::path::{Path, PathBuf};

/// The GNU build id among ELF notes, as /sys/kernel/notes holds them.
pub fn build_id_in_notes(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size);
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

/// Where a folder such as [`crate::DEBUG_FOLDER`] would have the debug file with this build id.
pub fn debug_file_in(folder: &Path, build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(folder.join(format!(".build-id/{first:02x}/{}.debug", hex(rest))))
}

/// The bytes of a build id that is written in hex.
pub fn build_id_in_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

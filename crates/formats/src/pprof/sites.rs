//! A frame's site, as a mark in its `system_name`. The offset is the location's address, and the
//! build id its mapping's. Google's pprof keeps all three when it merges files.

use std::fmt::Write;

use kflame_profile::{CodeSite, Place};

/// As in ` {return 2/3 @1f0}`.
pub fn mark(site: &CodeSite) -> String {
    let mut text = String::from(match site.place {
        Place::Entry => " {entry",
        Place::Instruction(_) => " {instruction",
        Place::Return(_) => " {return",
    });
    if let Some((number, count)) = site.rank {
        let _ = write!(text, " {number}/{count}");
    }
    if let Some(in_page) = site.in_page {
        let _ = write!(text, " @{in_page:x}");
    }
    text + "}"
}

pub fn read(mark: &str, address: u64, build_id: &str) -> Option<CodeSite> {
    let mut words = mark.strip_prefix(" {")?.strip_suffix('}')?.split(' ');
    let offset = u32::try_from(address).ok()?;
    let mut site = CodeSite::at(match words.next()? {
        "entry" => Place::Entry,
        "instruction" => Place::Instruction(offset),
        "return" => Place::Return(offset),
        _ => return None,
    });
    for word in words {
        if let Some((number, count)) = word.split_once('/') {
            site.rank = Some((number.parse().ok()?, count.parse().ok()?));
        } else if let Some(digits) = word.strip_prefix('@') {
            site.in_page = Some(u16::from_str_radix(digits, 16).ok()?);
        }
    }
    site.build_id = build_id.into();
    (!build_id.is_empty()).then_some(site)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn marks_read_back(kind in 0..3_usize, offset: u32, rank: Option<(u32, u32)>, in_page: Option<u16>) {
            let place = [Place::Entry, Place::Instruction(offset), Place::Return(offset)][kind];
            let site = CodeSite { build_id: "ab".into(), place, rank, in_page };
            prop_assert_eq!(read(&mark(&site), offset.into(), "ab"), Some(site));
        }

        #[test]
        fn no_kernel_address_is_taken_for_an_offset(text in " \\{(return|entry)( |/|@|[0-9]|.){0,8}\\}", low: u32) {
            let _ = read(&text, low.into(), "ab");
            prop_assert_eq!(read(&text, 0xffff_ffff_0000_0000 | u64::from(low), "ab"), None);
        }
    }
}

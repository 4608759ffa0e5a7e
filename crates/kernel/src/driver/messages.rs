//! Dynamic debug's list of messages, which gives the file and module of each function that has one.

use std::{collections::BTreeMap, fs};

use super::naming::Catalogue;
use crate::{Kernel, Symbols, resolve::matching::why_no_entry};

/// For the position of each built-in function with a debug message, whether it is the module's.
pub(super) fn witnesses(
    kernel: &Kernel,
    symbols: &Symbols,
    catalogue: &Catalogue,
    module: &str,
) -> BTreeMap<usize, bool> {
    let text = fs::read(kernel.root().join("proc/dynamic_debug/control")).unwrap_or_default();
    let family = catalogue.family(module);
    let folder = catalogue.folder_led_by(module).map(|it| format!("{it}/"));
    // A line starts `FILE:LINE [MODULE]FUNCTION`.
    let witness = |line: &str| {
        let (file, rest) = line.split_once(".c:")?;
        let (owner, rest) = rest.split_once(" [")?.1.split_once(']')?;
        let entries = symbols.family(rest.split(' ').next()?);
        let entries: Vec<_> = entries
            .filter(|&it| why_no_entry(symbols, it).is_none())
            .collect();
        let [position] = entries[..] else { return None };
        let in_folder = |folder: &String| {
            file.rsplit_once(folder)
                .is_some_and(|(_, name)| !name.contains('/'))
        };
        let is_own = family.contains(&owner) || folder.as_ref().is_some_and(in_folder);
        symbols
            .at(position)
            .module
            .is_none()
            .then_some((position, is_own))
    };
    String::from_utf8_lossy(&text)
        .lines()
        .filter_map(witness)
        .collect()
}

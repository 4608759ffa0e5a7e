//! Finds the names that a user may have meant.

use crate::names::base_name;

/// Up to `limit` of the names nearest to `wanted`, the best first: misspellings of it, and names
/// that contain it. A clone counts as near as its base name.
pub fn closest<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
    limit: usize,
) -> Vec<&'a str> {
    let wanted = base_name(wanted).to_ascii_lowercase();
    let most_edits = (wanted.len() / 3).max(1);
    let wanted_letters = letters(&wanted);
    let distance = |name: &str| {
        let extra = name.len().abs_diff(wanted.len());
        if wanted.len() >= 3 && name.len() > wanted.len() && name.contains(&wanted) {
            return Some(extra);
        }
        // One edit adds one kind of letter and removes one, at most. This spares nearly all of the
        // kernel's names the full comparison.
        let new_letters = |a: u64, b: u64| (a & !b).count_ones() as usize;
        if extra > most_edits {
            return None;
        }
        let name_letters = letters(name);
        if new_letters(name_letters, wanted_letters) > most_edits
            || new_letters(wanted_letters, name_letters) > most_edits
        {
            return None;
        }
        let edits = strsim::osa_distance(&wanted, &name.to_ascii_lowercase());
        (edits <= most_edits).then_some(edits)
    };
    let mut near: Vec<(usize, &str)> = names
        .into_iter()
        .filter_map(|name| Some((distance(base_name(name))?, name)))
        .collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(limit).map(|(_, name)| name).collect()
}

/// The set of letters in a name, ignoring case.
fn letters(name: &str) -> u64 {
    name.bytes()
        .fold(0, |set, byte| set | 1 << (byte.to_ascii_uppercase() % 64))
}

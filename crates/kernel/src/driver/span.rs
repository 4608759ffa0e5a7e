//! Infers a built-in driver's functions from names alone.
//!
//! The linker keeps each file's functions together, and a driver's files in a row. So where names
//! that are typical of a driver crowd together, whatever lies between them is the driver's too.

use std::{collections::BTreeSet, ops::Range};

use super::naming::Catalogue;
use crate::{Symbols, names, resolve::functions::why_no_entry};

/// The most functions in a row that may lack a typical name.
const LONGEST_GAP: usize = 16;
/// Words that init functions have, whatever they start.
const BOILERPLATE: [&str; 7] = ["init", "driver", "drv", "module", "mod", "register", "core"];

/// The positions from the first to the last name of the largest crowd.
pub(super) fn infer(symbols: &Symbols, catalogue: &Catalogue, family: &[&str]) -> Range<usize> {
    let (own, foreign) = prefixes(catalogue, family);
    let mut best = Crowd::default();
    let mut crowd = Crowd::default();
    let mut gap = 0;
    for position in 0..symbols.len() {
        let symbol = symbols.at(position);
        if symbol.module.is_some() {
            continue;
        }
        let name = names::base_name(symbol.name).trim_start_matches('_');
        let longest = |prefixes: &BTreeSet<String>| {
            let fitting = prefixes.iter().filter(|prefix| has_prefix(name, prefix));
            fitting.map(String::len).max()
        };
        let ours = longest(&own);
        if (ours.is_none() && crowd.typical == 0) || why_no_entry(symbols, position).is_some() {
            continue;
        }
        if ours.is_some() && ours >= longest(&foreign) {
            if crowd.typical == 0 {
                crowd.span.start = position;
            }
            crowd.span.end = position + 1;
            crowd.typical += 1;
            gap = 0;
            if crowd.typical > best.typical {
                best = crowd.clone();
            }
        } else {
            gap += 1;
            // A name that fits another module better than ours shows that ours has ended.
            if gap > LONGEST_GAP || ours.is_some() {
                crowd = Crowd::default();
            }
        }
    }
    best.span
}

#[derive(Clone, Default)]
struct Crowd {
    span: Range<usize>,
    typical: usize,
}

/// How the names of the family's functions are likely to start, and how other modules' are.
fn prefixes(catalogue: &Catalogue, family: &[&str]) -> (BTreeSet<String>, BTreeSet<String>) {
    let is_own = |module: &&str| family.contains(module);
    let others = catalogue.built_in_names().filter(|it| !is_own(it));
    let mut foreign: BTreeSet<String> = others.map(subject).collect();
    let (own_inits, other_inits): (Vec<_>, Vec<_>) =
        (catalogue.initcalls.iter().copied()).partition(|(module, _)| is_own(module));
    foreign.extend(other_inits.iter().map(|(_, function)| subject(function)));

    let mut own: BTreeSet<String> = family.iter().copied().map(subject).collect();
    for (module, function) in own_inits {
        let whole = subject(function);
        // A word that opens the init function and is in the module's name: `bar` for `foo_bar`
        // and `bar_pci_init`.
        let first = whole.split('_').next().unwrap_or_default().to_owned();
        let shared = module.split('_').any(|word| word == first).then_some(first);
        let is_distinct = |it: &String| !foreign.iter().any(|other| has_prefix(other, it));
        own.extend(shared.into_iter().chain([whole]).filter(is_distinct));
    }
    own.remove("");
    foreign.remove("");
    (own, foreign)
}

/// `foo_pci` for `foo_pci_driver_init`.
fn subject(name: &str) -> String {
    let is_telling = |word: &&str| !word.is_empty() && !BOILERPLATE.contains(word);
    let words: Vec<&str> = name.split('_').filter(is_telling).collect();
    words.join("_")
}

/// Whether the name starts with these whole words. A version may follow them, as in `foo2_read`.
fn has_prefix(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.is_empty() || rest.starts_with('_')
    })
}

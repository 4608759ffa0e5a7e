//! Infers a built-in driver's functions without debug information.
//!
//! The linker keeps each file's functions together, and a driver's files in a row. So where names
//! that are typical of a driver crowd together, whatever lies between them is the driver's too.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::naming::Catalogue;
use crate::{Symbols, names, resolve::matching::why_no_entry};

/// The most functions in a row that may lack a typical name.
const LONGEST_GAP: usize = 16;
/// The same between two functions that are known to be the driver's.
const LONGEST_VOUCHED_GAP: usize = 256;
/// Words that init functions have, whatever they start.
const BOILERPLATE: [&str; 7] = ["init", "driver", "drv", "module", "mod", "register", "core"];

/// The positions from the first to the last function of the best crowd. `witnesses` are positions
/// that are known to be the family's, or known not to be.
pub(super) fn infer(
    symbols: &Symbols,
    catalogue: &Catalogue,
    family: &[&str],
    witnesses: &BTreeMap<usize, bool>,
) -> Range<usize> {
    let (own, foreign) = prefixes(catalogue, family);
    let mut best = Crowd::default();
    let mut crowd = Crowd::default();
    let mut gap = 0;
    let mut vouched_until = 0;
    for position in 0..symbols.len() {
        let symbol = symbols.at(position);
        if symbol.name == "_etext" {
            break;
        }
        let name = names::base_name(symbol.name).trim_start_matches('_');
        let longest = |prefixes: &BTreeSet<String>| {
            let fitting = prefixes.iter().filter(|prefix| has_prefix(name, prefix));
            fitting.map(String::len).max()
        };
        let ours = longest(&own);
        let witness = witnesses.get(&position).copied();
        let matters = ours.is_some() || witness.is_some() || crowd.typical > 0;
        if !matters || symbol.module.is_some() || why_no_entry(symbols, position).is_some() {
            continue;
        }
        if witness == Some(true) {
            crowd.witnesses += 1;
            let next = witnesses
                .range(position + 1..position + LONGEST_VOUCHED_GAP)
                .next();
            vouched_until = next.filter(|(_, is_own)| **is_own).map_or(0, |(at, _)| *at);
        }
        // A name that fits another module better than ours shows that ours has ended.
        let by_name = || ours.map(|_| ours >= longest(&foreign));
        let vouched = (position < vouched_until).then_some(true);
        match witness.or(vouched).or_else(by_name) {
            Some(true) => {
                if crowd.typical == 0 {
                    crowd.span.start = position;
                }
                crowd.span.end = position + 1;
                crowd.typical += 1;
                gap = 0;
                if crowd.strength() > best.strength() {
                    best = crowd.clone();
                }
            }
            None if gap < LONGEST_GAP => gap += 1,
            _ => crowd = Crowd::default(),
        }
    }
    best.span
}

#[derive(Clone, Default)]
struct Crowd {
    span: Range<usize>,
    typical: usize,
    witnesses: usize,
}

impl Crowd {
    /// One witness may be a namesake of a function that was inlined, so it counts only for so much.
    fn strength(&self) -> usize {
        self.typical + self.witnesses * LONGEST_GAP
    }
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
        let is_distinct = |it: &String| !foreign.iter().any(|other| has_prefix(other, it));
        // `bus_foo_init` shows that a bare `foo` is somebody else's.
        if whole.ends_with(&format!("_{module}")) && family.len() == 1 {
            own.remove(module);
        }
        let first = whole.split('_').next().filter(|word| word.len() > 2);
        own.extend(
            first
                .map(str::to_owned)
                .into_iter()
                .chain([whole.clone()])
                .filter(is_distinct),
        );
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

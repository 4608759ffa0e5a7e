//! From what the user wrote to the places to hook.

pub(crate) mod functions;
mod listing;
pub(crate) mod matching;
pub(crate) mod missing;
mod similar;
mod tracepoints;

use std::{collections::hash_map::Entry, fmt::Display};

use rustc_hash::FxHashMap;

use crate::{Error, ErrorKind, Kernel, Site, Target};

/// The sites that some targets stand for, and what the user should know about the choice.
#[derive(Clone, Debug, Default)]
pub struct Resolution {
    pub sites: Vec<Site>,
    pub notes: Vec<String>,
}

impl Kernel {
    /// Finds every site that the targets name, each once. Fails if any target names none.
    pub fn resolve(&self, targets: &[Target]) -> Result<Resolution, Error> {
        let mut chosen = Chosen::default();
        for target in targets {
            let found = match target {
                Target::Function(target) => functions::resolve(self, target)?,
                Target::Tracepoint(target) => tracepoints::resolve(self, target)?,
                Target::Line(target) => return Err(target.refusal()),
            };
            found.notes.into_iter().for_each(|note| chosen.note(note));
            found.sites.into_iter().for_each(|site| chosen.add(site));
        }
        Ok(chosen.resolution)
    }
}

/// What makes two sites the same. Hooking two aliases of one address would count each call twice.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Address(u64),
    Name(String),
}

#[derive(Default)]
struct Chosen {
    resolution: Resolution,
    positions: FxHashMap<Identity, usize>,
}

impl Chosen {
    fn add(&mut self, site: Site) {
        let identity = match &site {
            Site::Function(function) if function.address != 0 => {
                Identity::Address(function.address + u64::from(function.offset))
            }
            _ => Identity::Name(site.to_string()),
        };
        let sites = &mut self.resolution.sites;
        match self.positions.entry(identity) {
            Entry::Vacant(entry) => {
                entry.insert(sites.len());
                sites.push(site);
            }
            Entry::Occupied(entry) => {
                let earlier = &mut sites[*entry.get()];
                if earlier.by_glob() && !site.by_glob() {
                    *earlier = site;
                }
            }
        }
    }

    fn note(&mut self, note: String) {
        if !self.resolution.notes.contains(&note) {
            self.resolution.notes.push(note);
        }
    }
}

fn refusal(target: &impl Display, kind: ErrorKind, cause: &str) -> Error {
    Error::new(kind, format!("cannot hook `{target}`: {cause}"))
}

/// `a, b, c, d and 7 more`.
pub(crate) fn some_of(items: &[impl Display]) -> String {
    const SHOWN: usize = 4;
    let shown: Vec<String> = items.iter().take(SHOWN).map(|i| i.to_string()).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 function` or `2 functions`.
pub(crate) fn functions_counted(count: usize) -> String {
    format!("{count} function{}", if count == 1 { "" } else { "s" })
}

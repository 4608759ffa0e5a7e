//! The calls that `-e` names.

use std::collections::BTreeSet;

use kflame_kernel::{closest, glob_matches};
use kflame_profile::text::printable;

use crate::Abi;

#[derive(Debug, thiserror::Error)]
#[error(
    "no system call matches `{}`\n{}  give names or globs with commas between, as in -e 'openat,*stat*'",
    printable(pattern),
    if nearest.is_empty() { String::new() } else { format!("  closest: {}\n", nearest.join(", ")) }
)]
pub struct UnknownCall {
    pattern: String,
    nearest: Vec<&'static str>,
}

/// By default every call, even those that have no name.
#[derive(Clone, Debug, Default)]
pub struct Selection(Option<BTreeSet<&'static str>>);

impl Selection {
    /// Each name or glob must match a call of one of `abis`. With none, all calls are selected.
    pub fn new(abis: &[Abi], patterns: &[String]) -> Result<Self, UnknownCall> {
        let names = || abis.iter().flat_map(|abi| abi.calls()).map(|it| it.1);
        let mut selected = BTreeSet::new();
        for pattern in patterns {
            // strace's longer spelling.
            let pattern = pattern.trim().trim_start_matches("trace=");
            let mut matches = names()
                .filter(|name| glob_matches(pattern, name))
                .peekable();
            if matches.peek().is_none() {
                return Err(UnknownCall {
                    pattern: pattern.into(),
                    nearest: closest(pattern, names(), 4),
                });
            }
            selected.extend(matches);
        }
        Ok(Self((!patterns.is_empty()).then_some(selected)))
    }

    pub fn contains(&self, name: Option<&str>) -> bool {
        let Some(selected) = &self.0 else { return true };
        name.is_some_and(|name| selected.contains(name))
    }
}

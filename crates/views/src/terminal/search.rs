//! Finding boxes by name.

use std::borrow::Cow;
use std::cell::RefCell;
use std::cmp::Reverse;

use kflame_profile::{BoxId, Flame};
use regex_lite::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

pub struct Search {
    pub text: String,
    /// The boxes that match and have no match on their way to the root, in no order.
    pub found: Vec<BoxId>,
    /// Their sum, which counts each stack once.
    pub matched: u64,
    is_whole_function: bool,
    ignores_case: bool,
    /// The text as a glob, and as a regular expression, as far as it can be either. Each has its answers so far.
    patterns: Vec<(Regex, RefCell<FxHashMap<String, bool>>)>,
    /// Names are full of `[`, `.` and `+`, so text is a pattern only if no name holds it.
    pattern_in_use: Option<usize>,
}

impl Search {
    pub fn new(text: &str) -> Self {
        let ignores_case = !text.chars().any(char::is_uppercase);
        let compile = |pattern: String| {
            RegexBuilder::new(&pattern)
                .case_insensitive(ignores_case)
                .build()
        };
        let regex = (regex_lite::escape(text) != text).then(|| text.into());
        Self {
            text: text.into(),
            found: Vec::new(),
            matched: 0,
            is_whole_function: false,
            ignores_case,
            patterns: glob_pattern(text)
                .into_iter()
                .chain(regex)
                .flat_map(compile)
                .map(|it| (it, RefCell::default()))
                .collect(),
            pattern_in_use: None,
        }
    }

    /// For a row of the table: all the call sites of one function, and nothing else.
    pub fn function(label: &str) -> Self {
        Self {
            text: label.into(),
            is_whole_function: true,
            ..Self::new("")
        }
    }

    pub fn run(&mut self, flame: &Flame) {
        for pattern in [None].into_iter().chain((0..self.patterns.len()).map(Some)) {
            self.pattern_in_use = pattern;
            self.found = flame.outermost_matches(|label| self.matches(label));
            if !self.found.is_empty() {
                break;
            }
        }
        let totals = self.found.iter().map(|&it| flame.total(it));
        self.matched = totals.fold(0, u64::saturating_add);
    }

    pub fn matches(&self, label: &str) -> bool {
        match self.pattern_in_use {
            _ if self.is_whole_function => label == self.text || without_offset(label) == self.text,
            Some(pattern) => {
                let (regex, answers) = &self.patterns[pattern];
                let mut answers = answers.borrow_mut();
                let known = answers.get(label).copied();
                known.unwrap_or_else(|| {
                    *answers.entry(label.into()).or_insert(regex.is_match(label))
                })
            }
            _ if self.ignores_case && label.chars().any(char::is_uppercase) => {
                label.to_lowercase().contains(&self.text)
            }
            _ => label.contains(&self.text),
        }
    }

    /// Matches are visited from the widest to the narrowest, and round again.
    pub fn step(&self, flame: &Flame, from: BoxId, forwards: bool) -> Option<BoxId> {
        let keys = || self.found.iter().map(|&it| order(flame, it));
        let here = self.found.contains(&from).then(|| order(flame, from));
        let next = if forwards {
            keys()
                .filter(|&it| Some(it) > here)
                .min()
                .or_else(|| keys().min())
        } else {
            keys()
                .filter(|&it| Some(it) < here)
                .max()
                .or_else(|| keys().max())
        };
        next.map(|(_, id)| id)
    }

    /// From 1, in that order.
    pub fn rank(&self, flame: &Flame, id: BoxId) -> Option<usize> {
        let is_no_later = |&&it: &&BoxId| order(flame, it) <= order(flame, id);
        (self.found.contains(&id)).then(|| self.found.iter().filter(is_no_later).count())
    }
}

/// A glob is for a whole name, with or without its offset and module.
fn glob_pattern(text: &str) -> Option<String> {
    let is_regex = text.contains(['\\', '^', '$', '(', ')', '|', '+']) || text.contains(".*");
    (text.contains(['*', '?', '[']) && !is_regex).then(|| {
        let swaps = [
            (".", r"\."),
            ("{", r"\{"),
            ("}", r"\}"),
            ("*", ".*"),
            ("?", "."),
            ("[!", "[^"),
        ];
        let name = swaps
            .iter()
            .fold(text.to_owned(), |text, it| text.replace(it.0, it.1));
        format!(r"^{name}(#\d+)?(\+0x\w+)?( \(inlined\))?( \[.*\])?$")
    })
}

fn order(flame: &Flame, id: BoxId) -> (Reverse<u64>, BoxId) {
    (Reverse(flame.total(id)), id)
}

fn without_offset(label: &str) -> Cow<'_, str> {
    match label.rsplit_once("+0x") {
        Some((name, rest)) => format!(
            "{name}{}",
            rest.trim_start_matches(|c: char| c.is_ascii_hexdigit())
        )
        .into(),
        None => label.into(),
    }
}

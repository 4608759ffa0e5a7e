//! What a run gives besides its profile.

use std::fs::File;
use std::path::Path;

use kflame_profile::Accounting;
use serde_json::{Map, Value};

/// The further outputs of a run, which are written once, when it ends.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// A table takes the place of folded text on standard output.
    pub table: bool,
    /// The table is what was asked for, so no terminal view opens.
    pub only_text: bool,
    pub timeline: Option<&'a Path>,
}

/// What a source knows only once it has stopped.
#[derive(Default)]
pub struct Findings {
    pub table: String,
    pub timeline: Vec<u8>,
    /// Takes the place of `timeline`, where that could be too long for memory.
    pub timeline_file: Option<File>,
    /// Further closing lines, for standard error.
    pub lines: Vec<String>,
    /// Takes the place of the profile's own in the summary.
    pub accounting: Option<Accounting>,
    pub(super) summary: Map<String, Value>,
}

impl Findings {
    /// `key` must not be one of the accounting's.
    pub fn add_to_summary(&mut self, key: &str, value: impl Into<Value>) {
        self.summary.insert(key.into(), value.into());
    }
}

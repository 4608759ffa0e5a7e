//! What a run gives besides its profile.

use std::fs::File;

use kflame_profile::Accounting;
use serde_json::{Map, Value};

/// What a capture knows only once it has stopped.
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
    /// Further fields of the summary.
    pub summary: Map<String, Value>,
}

impl Findings {
    /// `key` must not be one of the accounting's.
    pub fn add_to_summary(&mut self, key: &str, value: impl Into<Value>) {
        self.summary.insert(key.into(), value.into());
    }
}

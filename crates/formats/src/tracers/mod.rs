//! The text that other tracers print, as people paste it: quoted, cut at either end, and among
//! banners and prompts.

mod bcc;
mod bpftrace;
mod frames;
mod function_graph;
mod modules;
mod perf_script;
mod words;

use std::borrow::Cow;
use std::cell::Cell;
use std::io::BufRead;

use kflame_profile::text::counted;

pub use self::bcc::NAME as BCC;
pub use self::modules::borrow_modules;
use crate::input::lines;
use crate::{Opened, ReadError};

/// Takes one tracer's text a line at a time, and keeps no more of it than the stack under way.
pub trait Reader {
    fn line(&mut self, line: &str, number: u64) -> Result<(), ReadError>;
    fn finish(self: Box<Self>) -> Result<Opened, ReadError>;
}

/// The reader for text that starts with `head`, if it is a tracer's.
pub fn reader_for(head: &[u8]) -> Option<Box<dyn Reader>> {
    let decoded: Vec<_> = head.split(|&byte| byte == b'\n').map(decode).collect();
    let head: Vec<&str> = decoded.iter().map(|it| unquote(it)).collect();
    // In this order: trace-cmd's lines start as perf's do, and bpftrace can print perf's frames.
    if function_graph::starts(&head) {
        Some(Box::<function_graph::Log>::default())
    } else if bpftrace::starts(&head) {
        Some(Box::<bpftrace::Maps>::default())
    } else if bcc::starts(&head) {
        Some(Box::<bcc::Stacks>::default())
    } else if perf_script::starts(&head) {
        Some(Box::<perf_script::Samples>::default())
    } else {
        None
    }
}

pub fn read(
    mut reader: Box<dyn Reader>,
    input: &mut dyn BufRead,
    is_cut: &Cell<bool>,
) -> Result<Opened, ReadError> {
    lines::for_each(input, is_cut, |line, number| {
        reader.line(unquote(&decode(line)), number)
    })?;
    reader.finish()
}

/// The kernel cuts a task's name at 15 bytes, even inside a character. Web pages indent with
/// no-break spaces.
fn decode(line: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(line);
    match text.is_ascii() {
        true => text,
        false => text.replace('\u{a0}', " ").replace('\u{feff}', "").into(),
    }
}

/// Without a mail's quotation marks, and without trailing blanks.
fn unquote(mut line: &str) -> &str {
    while let Some(rest) = line.strip_prefix('>') {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line.trim_ascii_end()
}

/// Lines that are not the tracer's. Before its first line and after its last they are banners and
/// prompts. In between they may stand for something that is missing.
#[derive(Default)]
struct Strays {
    has_begun: bool,
    inside: u64,
    since_own_line: u64,
    first: Option<String>,
}

impl Strays {
    fn own_line(&mut self) {
        self.has_begun = true;
        self.inside += std::mem::take(&mut self.since_own_line);
    }

    fn add(&mut self, line: &str, number: u64) {
        if self.has_begun {
            self.since_own_line += 1;
            let describe = || format!("line {number}: {}", lines::quote(line.trim_start()));
            self.first.get_or_insert_with(describe);
        }
    }

    fn report(self, tracer: &str, opened: &mut Opened) {
        if let (1.., Some(first)) = (self.inside, self.first) {
            let lines = counted(self.inside, "line");
            let warning = format!("left out {lines} that {tracer} would not print, from {first}");
            opened.warnings.push(warning);
            opened.profile.accounting.damaged_files = 1;
        }
    }
}

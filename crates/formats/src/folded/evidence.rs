//! Whether text is folded at all. Logs and tables also have lines that end in a number.

use super::count::{BadCount, Count};
use super::lines;
use crate::ReadError;
use crate::input::lines::quote;

/// So many lines settle it, so that a large log is refused at once.
const ENOUGH_LINES: u64 = 1000;
/// A stack of several frames is no accident, and outweighs this many lines of other text.
const STACK_WEIGHT: u64 = 10;
/// More for a line that would be misread, since nothing would report that.
const MISREAD_WEIGHT: u64 = 2;
/// Outside its brackets, a function's name has fewer.
const WORDS_OF_A_SENTENCE: usize = 4;

#[derive(Default)]
pub struct Evidence {
    lines: u64,
    in_favour: u64,
    against: u64,
    first_objection: Option<String>,
}

impl Evidence {
    pub fn weigh(&mut self, line: &[u8], number: u64) -> Result<(), ReadError> {
        if self.lines == ENOUGH_LINES {
            return Ok(());
        }
        self.lines += 1;
        let objection = match lines::split_count(line) {
            Ok(_) if is_stack(line) => {
                self.in_favour += STACK_WEIGHT;
                None
            }
            // A stack may be empty, but a column of numbers is no profile.
            Ok(it) if it.text.trim_ascii().is_empty() => Some(BadCount::Missing),
            Ok(it) if is_name(&String::from_utf8_lossy(it.text)) => {
                self.in_favour += 1;
                None
            }
            Ok(_) => {
                self.against += MISREAD_WEIGHT;
                Some(BadCount::Missing)
            }
            Err(fault) => Some(fault),
        };
        if let Some(fault) = objection {
            self.against += u64::from(fault == BadCount::Missing);
            self.first_objection.get_or_insert_with(|| {
                let quote = quote(&String::from_utf8_lossy(line));
                format!("line {number} {fault}: {quote}")
            });
        }
        match self.lines {
            ENOUGH_LINES => self.verdict(),
            _ => Ok(()),
        }
    }

    pub fn verdict(&self) -> Result<(), ReadError> {
        match &self.first_objection {
            _ if self.in_favour >= self.against.max(1) => Ok(()),
            Some(objection) => Err(ReadError::UnknownText(objection.clone())),
            None => Err(ReadError::Empty),
        }
    }
}

/// Whether a line is several frames and a count. In a sentence, a space follows each semicolon.
pub fn is_stack(line: &[u8]) -> bool {
    lines::split_count(line).is_ok_and(|it| {
        let joins = |pair: &[u8]| pair[0] == b';' && pair[1] != b' ';
        it.text.windows(2).any(joins) && !starts_with_time(&String::from_utf8_lossy(it.text))
    })
}

/// Whether the text before a count can be one frame's, perhaps with a comparison's first count.
fn is_name(text: &str) -> bool {
    let mut depth = 0_usize;
    let outside = text.chars().filter(|c| {
        let was_outside = depth == 0;
        match c {
            '(' | '[' | '<' => depth += 1,
            ')' | ']' | '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    });
    let outside: String = outside.collect();
    let words: Vec<&str> = outside.split_ascii_whitespace().collect();
    let is_number = |word: &&&str| Count::parse(word.as_bytes()).is_ok();
    let numbers = words.iter().filter(is_number).count();
    let is_row = numbers > 1 || (numbers == 1 && Count::parse(text.trim().as_bytes()).is_ok());
    let is_field = |word: &&str| word.ends_with([':', ',']) || *word == "=";
    words.len() - numbers < WORDS_OF_A_SENTENCE
        && !is_row
        && !text.starts_with("  ")
        && !words.iter().any(is_field)
        && !starts_with_time(text)
}

/// As the lines of dmesg, syslog and most other logs do.
fn starts_with_time(text: &str) -> bool {
    let start = text.split(';').next().unwrap_or_default();
    if start.len() < text.len() && !start.contains(' ') {
        return false;
    }
    let digit_as_nine = |c: char| if c.is_ascii_digit() { '9' } else { c };
    let shape: String = start.chars().take(32).map(digit_as_nine).collect();
    ["9.999999]", "99:99:99", "9999-99-99 "]
        .iter()
        .any(|it| shape.contains(it))
}

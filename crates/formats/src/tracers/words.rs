//! The small parts of a line.

use std::time::Duration;

/// A run of characters between blanks.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    /// With the blanks before it. `printf` pads some fields, and only that tells them apart.
    pub width: usize,
    /// The line from this word on.
    pub onwards: &'a str,
    pub after: &'a str,
}

pub fn words(mut line: &str) -> impl Iterator<Item = Word<'_>> {
    std::iter::from_fn(move || {
        let onwards = line.trim_ascii_start();
        let (text, after) = onwards.split_at(onwards.find([' ', '\t']).unwrap_or(onwards.len()));
        let width = line.len() - after.len();
        line = after;
        (!text.is_empty()).then_some(Word {
            text,
            width,
            onwards,
            after,
        })
    })
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_ascii_start().len()
}

pub fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

pub fn hexadecimal(text: &str) -> Option<u64> {
    let number = u64::from_str_radix(text, 16).ok();
    number.filter(|_| !text.starts_with('+'))
}

/// Reads `12.5` or `12` exactly, in units of its `decimals`th digit after the point.
pub fn fixed_point(text: &str, decimals: u32) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let missing = decimals.checked_sub(fraction.len().try_into().ok()?)?;
    let whole = decimal(whole)?.checked_mul(10_u64.pow(decimals))?;
    whole.checked_add(decimal(fraction)? * 10_u64.pow(missing))
}

/// The nanoseconds of a stamp such as `37.952226:`.
pub fn time_stamp(word: &str) -> Option<u64> {
    let seconds = word.strip_suffix(':')?;
    let (_, fraction) = seconds.split_once('.')?;
    fixed_point(seconds, 9).filter(|_| fraction.len() >= 6)
}

/// The earliest and the latest of a log's time stamps.
#[derive(Default)]
pub struct Times(Option<(u64, u64)>);

impl Times {
    pub fn add(&mut self, time: Option<u64>) {
        if let Some(time) = time {
            let (first, last) = self.0.unwrap_or((time, time));
            self.0 = Some((first.min(time), last.max(time)));
        }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.0.map_or(0, |(first, last)| last - first))
    }
}

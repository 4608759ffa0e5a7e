//! Names, counts and times as every view shows them.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use crate::Unit;

/// Spells out the characters that a terminal would act on or that XML forbids, as `\x1b`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        let _ = match c as u32 {
            _ if !is_unprintable(c) => escaped.write_char(c),
            code @ ..=0xff => write!(escaped, "\\x{code:02x}"),
            code => write!(escaped, "\\u{code:04x}"),
        };
    }
    Cow::Owned(escaped)
}

/// Escapes those of the same characters that JSON allows raw. A parser reads the same values.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        let _ = match c >= ' ' && is_unprintable(c) {
            true => write!(escaped, "\\u{:04x}", c as u32),
            false => escaped.write_char(c),
        };
    }
    escaped
}

fn is_unprintable(c: char) -> bool {
    // Line separators, changes of writing direction, the byte order mark and non-characters.
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Why a system call failed, without the number that `io::Error` appends.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 hit` or `1,200 hits`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", grouped(number))
}

/// The length of a run: `250 ms`, `2.5 s`, `3 min 5 s` or `2 h 10 min`.
pub fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        seconds @ 1..60 => format!("{seconds}.{} s", time.subsec_millis() / 100),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// A time to three digits, as `1.25 ms`; a count in full, with decimals only if it is small.
pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => time(value),
        Unit::Bytes => format!("{} B", grouped(value.round() as u64)),
        Unit::Millionths => amount(value / Unit::MILLION as f64, Unit::Count),
        Unit::Count if value.fract() == 0.0 || value >= 100.0 => grouped(value.round() as u64),
        Unit::Count if value < 0.01 => "<0.01".into(),
        Unit::Count => format!("{value:.2}"),
    }
}

/// Rounded down, so that only the whole reads as 100%.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0).floor() / 10.0)
}

fn time(ns: f64) -> String {
    let (value, unit) = match ns {
        ..999.5 => return format!("{ns:.0} ns"),
        ..999.5e3 => (ns / 1e3, "us"),
        ..999.5e6 => (ns / 1e6, "ms"),
        _ => (ns / 1e9, "s"),
    };
    match value {
        ..9.995 => format!("{value:.2} {unit}"),
        ..99.95 => format!("{value:.1} {unit}"),
        _ => format!("{} {unit}", grouped(value.round() as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\x1b[2J\x0a\u202eé");
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!(counted(1, "hit"), "1 hit");
        assert_eq!(counted(999, "hit"), "999 hits");
        assert_eq!(grouped(1_234_567), "1,234,567");
    }

    #[test]
    fn times_use_a_fitting_unit() {
        let shown = [250, 59_999, 185_000, 7_800_000].map(|ms| elapsed(Duration::from_millis(ms)));
        assert_eq!(shown, ["250 ms", "59.9 s", "3 min 5 s", "2 h 10 min"]);
    }

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0.0, 999.4, 999.6, 9_996.0, 999_600.0, 12.34e6, 4e12].map(time);
        assert_eq!(
            shown.join("|"),
            "0 ns|999 ns|1.00 us|10.0 us|1.00 ms|12.3 ms|4,000 s"
        );
    }

    #[test]
    fn a_rare_event_does_not_read_as_none() {
        let shown = [0.0, 0.001, 2.5, 12_345.6].map(|value| amount(value, Unit::Count));
        assert_eq!(shown, ["0", "<0.01", "2.50", "12,346"]);
        assert_eq!(percent(0.99999), "99.9%");
    }
}

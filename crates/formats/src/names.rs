//! Frame names as they stand in a folded line, which is also what the SVG renderer reads.

use kflame_profile::text::printable;
use kflame_profile::{Profile, SourceLine};

use crate::folded::count::Count;

pub(crate) const UNNAMED: &str = "[unnamed]";

/// The escaped label of each frame, by [`kflame_profile::FrameId::index`].
pub(crate) fn of_frames(profile: &Profile) -> Vec<String> {
    profile.labels().iter().map(escape).collect()
}

/// `file.c:12`, or the file alone if the line is unknown. It is not escaped.
pub fn line(source: &SourceLine) -> String {
    match source.line {
        0 => source.file.clone(),
        line => format!("{}:{line}", source.file),
    }
}

/// Spells out whatever a reader would take for a separator, a comment, padding or a second count.
pub fn escape(label: &str) -> String {
    if label.is_empty() {
        return UNNAMED.into();
    }
    let label = printable(label);
    let before_number = match label.rsplit_once(' ') {
        Some((_, word)) if Count::parse(word.as_bytes()).is_ok() => {
            &label[..label.len() - word.len()]
        }
        _ => label.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
    };
    let mut name = String::with_capacity(label.len());
    for (start, c) in label.char_indices() {
        let end = start + c.len_utf8();
        let misread = match c {
            ';' => true,
            '#' => start == 0,
            _ => c.is_whitespace() && (start == 0 || end == before_number.len()),
        };
        match c as u32 {
            _ if !misread => name.push(c),
            code @ ..=0xff => name += &format!("\\x{code:02x}"),
            code => name += &format!("\\u{code:04x}"),
        }
    }
    name
}

/// Undoes [`escape`]. Text that it would not have written, such as systemd's `a\x2db`, stays.
pub(crate) fn unescape(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut label = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match escaped_character(piece) {
            Some((c, rest)) => label.extend([c].into_iter().chain(rest.chars())),
            None => label.extend(["\\", piece]),
        }
    }
    match label == text || escape(&label) == text {
        true => label,
        false => text.into(),
    }
}

/// The character that the text after a backslash stands for, and what follows it.
fn escaped_character(text: &str) -> Option<(char, &str)> {
    let (digits, rest) = match text.split_at_checked(1)? {
        ("x", rest) => rest.split_at_checked(2)?,
        ("u", rest) => rest.split_at_checked(4)?,
        _ => return None,
    };
    let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
    let alone = c.to_string();
    (escape(&alone) != alone).then_some((c, rest))
}

/// Takes `name+0x25 (inlined)` apart, if a label would put it together in just that way.
pub(crate) fn split_place(text: &str) -> (&str, Option<u64>, bool) {
    let before_mark = text.strip_suffix(" (inlined)");
    let text = before_mark.unwrap_or(text);
    let split = text.rsplit_once("+0x").and_then(|(name, digits)| {
        let offset = u64::from_str_radix(digits, 16).ok()?;
        (format!("{offset:x}") == digits).then_some((name, Some(offset)))
    });
    let (name, offset) = split.unwrap_or((text, None));
    (name, offset, before_mark.is_some())
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn kernel_names_are_untouched() {
        let name = "tpm_dev_transmit.constprop.0#2+0x25 [tpm]";
        assert_eq!(escape(name), name);
    }

    #[test]
    fn syntax_in_names_is_spelt_out() {
        assert_eq!(escape("a;b\nc"), r"a\x3bb\x0ac");
        assert_eq!(escape("Web worker 3"), r"Web worker\x203");
        assert_eq!(escape(" a "), r"\x20a\x20");
        assert_eq!(escape("# a"), r"\x23 a");
    }
}

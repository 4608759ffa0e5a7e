//! Cutting text into lines, and a line into its stack and its counts.

use std::cell::Cell;
use std::io::{BufRead, Read};

use super::count::{BadCount, Count};
use crate::{ReadError, limits};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Calls `each` with every line and its number. The last one need not end in LF, unless `is_cut`
/// has been set by then: a cut may have taken digits off its count.
pub fn for_each(
    input: &mut dyn BufRead,
    is_cut: &Cell<bool>,
    mut each: impl FnMut(&[u8], u64) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let most = limits::LINE.most + "\r\n".len();
        input.take(most as u64).read_until(b'\n', &mut bytes)?;
        let is_last = !bytes.ends_with(b"\n");
        let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        limits::LINE
            .check(line.len())
            .map_err(|it| it.at_line(number))?;
        if is_last && is_cut.get() {
            break;
        }
        if str::from_utf8(line).is_err() || line.trim_ascii().contains(&b'\r') {
            return Err(ReadError::NotText(Some(number)));
        }
        each(line, number).map_err(|it| it.at_line(number))?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// A line without its trailing blanks, unless it is empty or a comment. Files that were joined
/// with `cat` have byte order marks on later lines too.
pub fn content(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    match line.trim_ascii_start() {
        [] | [b'#', ..] => None,
        _ => Some(line.trim_ascii_end()),
    }
}

pub fn ends_in_count(line: &[u8]) -> bool {
    !matches!(split_count(line), Err(BadCount::Missing))
}

/// A count, and the text before it.
pub struct Counted<'a> {
    pub text: &'a [u8],
    pub count: Count,
    pub follows_tab: bool,
}

pub fn split_count(line: &[u8]) -> Result<Counted<'_>, BadCount> {
    let gap = memchr::memrchr2(b' ', b'\t', line).ok_or(BadCount::Missing)?;
    let text = line[..gap].trim_ascii_end();
    Ok(Counted {
        text,
        count: Count::parse(&line[gap + 1..])?,
        follows_tab: line[text.len()..].contains(&b'\t'),
    })
}

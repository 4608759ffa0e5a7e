//! Cutting a line into its stack and its counts.

use super::count::{BadCount, Count};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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

//! Cutting text into lines, and a line into its stack and its counts.

use std::io::{BufRead, ErrorKind};

use super::count::{BadCount, Count};
use crate::{ReadError, limits};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Calls `each` with every line that ends in LF, CRLF or CR, and its number. What follows the last
/// of them is returned, with the number that it would have.
pub fn for_each(
    input: &mut dyn BufRead,
    mut each: impl FnMut(&[u8], u64) -> Result<(), ReadError>,
) -> Result<(Vec<u8>, u64), ReadError> {
    let (mut begun, mut number, mut follows_cr) = (Vec::new(), 1, false);
    loop {
        let chunk = match input.fill_buf() {
            Ok([]) => return Ok((begun, number)),
            Ok(chunk) => chunk,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.into()),
        };
        let mut rest = chunk;
        while let [first, ..] = *rest {
            let end = match first {
                b'\n' | b'\r' => Some(0),
                _ => memchr::memchr2(b'\n', b'\r', rest),
            };
            let piece = &rest[..end.unwrap_or(rest.len())];
            let checked = limits::LINE.check(begun.len() + piece.len());
            checked.map_err(|error| error.at_line(number))?;
            let Some(end) = end else {
                begun.extend_from_slice(piece);
                follows_cr = false;
                break;
            };
            if !begun.is_empty() {
                begun.extend_from_slice(piece);
                each(&begun, number)?;
                begun.clear();
            } else if !piece.is_empty() {
                each(piece, number)?;
            }
            number += u64::from(!(follows_cr && first == b'\n'));
            follows_cr = rest[end] == b'\r';
            rest = &rest[end + 1..];
        }
        let length = chunk.len();
        input.consume(length);
    }
}

/// A line without its trailing blanks, unless it is empty or a comment. Files that were joined
/// with `cat` have byte order marks on later lines too.
pub fn content(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    match line.trim_ascii_start() {
        // DOS ends a file with Ctrl-Z.
        [] | [b'#', ..] | [0x1a] => None,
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

/// UTF-8 if it is that, and otherwise Latin-1.
pub fn decode(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => bytes.iter().copied().map(char::from).collect(),
    }
}

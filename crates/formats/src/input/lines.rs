//! Cutting text into lines.

use std::cell::Cell;
use std::io::{BufRead, Read};

use kflame_profile::text::printable;

use crate::{ReadError, limits};

const QUOTED_CHARACTERS: usize = 60;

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
        if is_last && (is_cut.get() || bytes.is_empty()) {
            break;
        }
        if line.trim_ascii().contains(&b'\r') {
            return Err(ReadError::NotText(Some(number)));
        }
        each(line, number).map_err(|it| it.at_line(number))?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// The end of a line, for a message.
pub fn quote(line: &str) -> String {
    let skipped = line.chars().count().saturating_sub(QUOTED_CHARACTERS);
    let end: String = line.chars().skip(skipped).collect();
    let dots = if skipped > 0 { "..." } else { "" };
    format!("`{dots}{}`", printable(&end))
}

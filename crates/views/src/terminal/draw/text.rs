//! Fitting escaped text into columns.

use kflame_profile::text::percent;
use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::terminal::theme::{PLAIN, Theme};

pub fn width(text: &str) -> usize {
    let span = Span::raw(text);
    let graphemes = span.styled_graphemes(PLAIN);
    graphemes
        .map(|it| usize::from(it.symbol.cell_width()))
        .sum()
}

/// As much of the start as fits.
pub fn head(text: &str, room: usize) -> &str {
    let (span, mut used, mut end) = (Span::raw(text), 0, 0);
    for grapheme in span.styled_graphemes(PLAIN) {
        used += usize::from(grapheme.symbol.cell_width());
        if used > room {
            break;
        }
        end += grapheme.symbol.len();
    }
    &text[..end]
}

/// With a mark where it is cut.
pub fn clipped(text: &str, room: usize, theme: Theme) -> String {
    match head(text, room) {
        fitting if fitting.len() == text.len() || room < 3 => fitting.into(),
        _ => format!("{}{}", head(text, room - 1), theme.glyph("…", "~")),
    }
}

/// As much of the end as fits, with a mark where it is cut.
pub fn tail(text: &str, room: usize, theme: Theme) -> String {
    let mut excess = width(text).saturating_sub(room);
    if excess == 0 {
        return text.into();
    }
    excess += 1;
    if width(head(text, excess)) < excess {
        excess += 1;
    }
    let rest = &text[head(text, excess).len()..];
    format!("{}{rest}", theme.glyph("…", "~"))
}

/// Breaks between the parts, and inside one only if it is too long for a line.
pub fn flow(parts: impl Iterator<Item: AsRef<str>>, between: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        let mut part = part.as_ref();
        if let Some(line) = lines.last_mut()
            && width(line) + width(between) + width(part) <= room
        {
            line.extend([between, part]);
            continue;
        }
        loop {
            let (line, rest) = part.split_at(head(part, room.max(2)).len());
            lines.push(line.into());
            if rest.is_empty() || line.is_empty() {
                break;
            }
            part = rest;
        }
    }
    lines
}

/// A message from outside, which keeps its own line breaks.
pub fn paragraphs(message: &str, room: usize, theme: Theme) -> Vec<String> {
    let wrap = |line| flow(theme.text(line).split(' '), " ", room);
    message.lines().flat_map(wrap).collect()
}

/// A full line with something at each end. The right end is left out if both do not fit.
pub fn spread<'a>(left: Vec<Span<'a>>, right: Vec<Span<'a>>, room: usize, gap: Style) -> Line<'a> {
    let (mut line, right_width) = (Line::from(left), right.iter().map(Span::width).sum());
    let spare = room.saturating_sub(line.width());
    let blank = spare.checked_sub(right_width);
    line.push_span(Span::styled(" ".repeat(blank.unwrap_or(spare)), gap));
    if blank.is_some() {
        line.spans.extend(right);
    }
    line
}

/// Something is never shown as nothing.
pub fn share(part: f64, whole: f64) -> String {
    match part / whole {
        _ if part == 0.0 || whole == 0.0 => "0.0%".into(),
        ..0.001 => "<0.1%".into(),
        share => percent(share),
    }
}

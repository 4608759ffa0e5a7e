//! A function's source. Shares are of the function's total.

use kflame_profile::Owner;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::text::{clipped, head, paragraphs, share, tail};
use crate::terminal::theme::{BOLD, DIM, PLAIN};
use crate::terminal::view::View;

/// Those of the two shares, the number and the marker.
const FIGURE_COLUMNS: usize = 23;

/// Gives where the lines are.
pub fn draw(view: &mut View, buffer: &mut Buffer) -> Rect {
    let (area, theme) = (view.body, view.theme);
    let Some(listing) = view.listing.as_mut().filter(|_| !area.is_empty()) else {
        return area;
    };
    let room = usize::from(area.width).saturating_sub(FIGURE_COLUMNS);
    let advice = listing.advice().unwrap_or_default();
    let advice = paragraphs(&advice, usize::from(area.width).saturating_sub(2), theme);
    let mut rows = area.rows();
    for (line, place) in advice.iter().zip(rows.by_ref()) {
        buffer.set_style(place, theme.badge());
        buffer.set_string(0, place.y, format!(" {line}"), theme.badge());
    }
    let (Some(selection), Some(place)) = (listing.selection(), rows.next()) else {
        return Rect { height: 0, ..area };
    };
    let file = match listing.text(selection) {
        Some(text) => text.path.to_string_lossy(),
        None => listing.name(selection).into(),
    };
    let file = tail(&theme.text(&file), room, theme);
    let headings = format!("{:>7}{:>7}{:>7}  {file}", "self", "total", "line");
    buffer.set_style(place, theme.bar());
    buffer.set_string(0, place.y, headings, theme.bar().patch(BOLD));

    let lines = Rect::new(0, place.y + 1, area.width, area.bottom() - place.y - 1);
    listing.fit(lines.height.into());
    let whole = listing.annotation.function.total as f64;
    let figure = |value: u64| match value {
        0 => String::new(),
        _ => share(value as f64, whole),
    };
    let in_view = listing.rows.iter().enumerate().skip(listing.scroll);
    for (place, (index, &row)) in lines.rows().zip(in_view) {
        let (value, is_selected) = (listing.share(row), index == listing.selected);
        let text = listing
            .text(row)
            .and_then(|it| it.lines.get(row.line as usize - 1));
        let text = theme.text(match text {
            Some(text) => text,
            None if row.file != selection.file => listing.name(row),
            None => "",
        });
        let text = clipped(&text[head(&text, listing.shift).len()..], room, theme);
        let (style, marker) = match value.total {
            _ if is_selected => (theme.selected(), theme.glyph("▸", ">")),
            0 => (PLAIN, " "),
            total if total as f64 >= whole / 20.0 => {
                (theme.owner(Owner::Kernel, "").patch(BOLD), " ")
            }
            _ => (BOLD, " "),
        };
        let (own, total) = (figure(value.own), figure(value.total));
        let figures = format!("{own:>7}{total:>7}{:>7}{marker} ", row.line);
        let faint = if style == PLAIN { DIM } else { style };
        buffer.set_style(place, style);
        let (x, _) = buffer.set_stringn(0, place.y, figures, area.width.into(), faint);
        if x < area.width {
            buffer.set_string(x, place.y, text, style);
        }
    }
    lines
}

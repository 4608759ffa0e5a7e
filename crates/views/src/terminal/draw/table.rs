//! The table of functions.

use kflame_profile::Change;
use kflame_profile::text::amount;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::text::{clipped, share};
use crate::terminal::table::{COLUMNS, Column};
use crate::terminal::theme::{BOLD, PLAIN};
use crate::terminal::view::View;

/// For a percentage, or the likes of `+1234%`.
const RELATIVE: usize = 8;

/// The width of each of the first two columns. In a narrow window they have only the percentage.
fn figures_width(window: u16) -> usize {
    if window < 70 { RELATIVE } else { RELATIVE + 14 }
}

pub fn column_at(x: u16, window: u16) -> Column {
    COLUMNS[(usize::from(x) / figures_width(window)).min(2)]
}

pub fn draw(view: &View, buffer: &mut Buffer) {
    let (table, area, theme) = (&view.table, view.body, view.theme);
    if area.is_empty() {
        return;
    }
    let (profile, room) = (&view.feed.shown, figures_width(area.width));
    let is_comparison = profile.pair(view.metric).is_some();
    let heading = |column, name: &str| match table.order == column {
        true => format!("{}{name}", theme.glyph("▼", "*")),
        false => format!(" {name}"),
    };
    let [own, total] =
        [(Column::Own, "self"), (Column::Total, "total")].map(|it| heading(it.0, it.1));
    let name = heading(Column::Name, "function");
    let headings = format!("{own:>room$}{total:>room$}   {name}");
    buffer.set_style(Rect { height: 1, ..area }, theme.bar());
    buffer.set_string(0, area.y, headings, theme.bar().patch(BOLD));

    let (unit, all) = (
        profile.metrics()[view.metric].unit,
        profile.total(view.metric),
    );
    let figures = |value: Change| {
        let size = amount(value.difference().abs(), unit);
        let (absolute, relative) = match value.difference() {
            _ if !is_comparison => (size, share(value.after, all as f64)),
            0.0 => (size, value.to_string()),
            ..0.0 => (format!("-{size}"), value.to_string()),
            _ => (format!("+{size}"), value.to_string()),
        };
        match room - RELATIVE {
            0 => format!("{relative:>RELATIVE$}"),
            rest => format!("{absolute:>rest$} {relative:>0$}", RELATIVE - 1),
        }
    };
    let search = view.search.as_ref();
    let in_view = table.functions.iter().enumerate().skip(table.scroll);
    for (y, (index, function)) in (area.top() + 1..area.bottom()).zip(in_view) {
        let is_selected = index == table.selected;
        let style = if is_selected { theme.selected() } else { PLAIN };
        let line = Rect::new(0, y, area.width, 1);
        buffer.set_style(line, style);
        let marker = if is_selected {
            theme.glyph("▸", ">")
        } else {
            " "
        };
        let text = format!(
            "{}{} {marker}",
            figures(function.own),
            figures(function.total)
        );
        let (x, _) = buffer.set_stringn(0, y, text, area.width.into(), style);
        if x + 2 >= area.width {
            continue;
        }
        let sorted = match table.order {
            Column::Total => function.total,
            Column::Own | Column::Name => function.own,
        };
        let (swatch, _) = view.look(Some(function.frame), is_comparison.then_some(sorted));
        buffer.set_string(x, y, " ", swatch);
        let is_match = search.is_some_and(|it| it.matches(&function.label));
        let style = if is_match && !is_selected {
            theme.matched()
        } else {
            style
        };
        let label = clipped(
            &theme.text(&function.label),
            (area.width - x - 2).into(),
            theme,
        );
        buffer.set_string(x + 2, y, label, style);
    }
}

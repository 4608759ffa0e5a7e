//! The last line, with the keys that matter now or a prompt, and the notices above it.

use kflame_profile::BoxId;
use kflame_profile::text::counted;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::text::{paragraphs, spread, tail};
use crate::terminal::theme::{BOLD, DIM, PLAIN};
use crate::terminal::view::{Focus, View};

const NOTICE_LINES: usize = 4;
const SAVE_KEYS: &[(&str, &str)] = &[("", ".pb.gz .svg .html .folded"), ("Esc", "cancel")];

pub fn keys_or_prompt(view: &View, room: usize) -> Line<'static> {
    let theme = view.theme;
    let beside = |question: &str, answer: &str| {
        let room = room.saturating_sub(question.len() + 1);
        tail(&theme.text(answer), room, theme)
    };
    let prompt = |question: &'static str, answer: &str, style, keys: &[(&str, &str)]| {
        let typed = vec![
            Span::styled(question, BOLD),
            Span::styled(beside(question, answer), style),
            Span::styled(theme.glyph("█", "_"), PLAIN),
        ];
        spread(typed, keys.iter().flat_map(hint).collect(), room, PLAIN)
    };
    match &view.focus {
        Focus::Search(text) => prompt(" /", text, PLAIN, &[("Enter", "keep"), ("Esc", "cancel")]),
        Focus::Save(name) => prompt(" save as: ", name, PLAIN, SAVE_KEYS),
        Focus::Suggestion(name) => prompt(" save as: ", name, theme.selected(), SAVE_KEYS),
        Focus::Overwrite(name) => {
            const QUESTION: &str = " exists. Replace it? (y/n) ";
            let name = beside(QUESTION, name);
            Span::styled(format!(" {name}{QUESTION}"), theme.badge()).into()
        }
        Focus::Help(_) | Focus::Warnings(_) => {
            let keys = [("Up/Down", "scroll"), ("any other key", "close")];
            keys.iter().flat_map(hint).collect()
        }
        Focus::Body => keys(view, room),
    }
}

/// The most useful come first, since a narrow window drops the last.
fn keys(view: &View, room: usize) -> Line<'static> {
    let (feed, in_source) = (&view.feed, view.listing.is_some());
    let (in_graph, in_table) = (
        !in_source && !view.shows_table,
        !in_source && view.shows_table,
    );
    let is_zoomed = in_graph && view.graph.zoom != BoxId::ROOT;
    let has_function = !in_source && view.selected_function().is_some();
    let warnings = counted(view.warnings.len() as u64, "warning");
    let keys = [
        (!view.warnings.is_empty(), "w", &*warnings),
        (feed.is_paused, "p", "resume"),
        (!in_source, "Enter", if in_graph { "zoom" } else { "find" }),
        (is_zoomed, "Esc", "out"),
        (
            in_source || (view.merged.is_some() && !is_zoomed),
            "Esc",
            "back",
        ),
        (in_source, "n", "next hot line"),
        (in_table, view.theme.glyph("←→", "h/l"), "sort"),
        (!in_source && view.search.is_some(), "n", "next"),
        (!in_source, "/", "search"),
        (!in_source, "t", if in_graph { "table" } else { "graph" }),
        (has_function, "a", "source"),
        (has_function || in_source, "b", "merged"),
        (feed.shown.metrics().len() > 1, "m", "metric"),
        (in_graph, "f", "flip"),
        (feed.is_live && !feed.is_paused, "p", "pause"),
        (true, "s", "save"),
        (feed.is_live, "r", "reset"),
    ];
    let always: Vec<_> = [("?", "help"), ("q", "quit")]
        .iter()
        .flat_map(hint)
        .collect();
    let mut used: usize = always.iter().map(Span::width).sum();
    let hints = keys.iter().filter(|it| it.0).map(|it| hint(&(it.1, it.2)));
    let fitting = hints.take_while(|spans| {
        used += spans.iter().map(Span::width).sum::<usize>();
        used <= room
    });
    spread(fitting.flatten().collect(), always, room, PLAIN)
}

fn hint((key, meaning): &(&str, &str)) -> [Span<'static>; 2] {
    [
        Span::styled(format!(" {key}"), BOLD),
        Span::styled(format!(" {meaning} "), DIM),
    ]
}

/// Over the details, so that the graph does not move.
pub fn draw_notice(view: &View, buffer: &mut Buffer) {
    let Some(notice) = &view.notice else { return };
    let (area, theme) = (buffer.area, view.theme);
    let mut lines = paragraphs(
        &notice.text,
        usize::from(area.width).saturating_sub(2),
        theme,
    );
    let end = area.bottom() - 1;
    lines.truncate(NOTICE_LINES.min(end.saturating_sub(view.body.top()).into()));
    let style = if notice.is_bad {
        theme.alarm()
    } else {
        theme.badge()
    };
    for (y, line) in (end - lines.len() as u16..).zip(lines) {
        let row = Rect::new(0, y, area.width, 1);
        Clear.render(row, buffer);
        buffer.set_style(row, style);
        buffer.set_string(0, y, format!(" {line}"), style);
    }
}

//! The help and the warnings, which take the place of the graph.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::text::paragraphs;
use crate::terminal::theme::BOLD;
use crate::terminal::view::{Focus, View};

const HELP: &[(&str, &str)] = &[
    (
        "arrows, hjkl",
        "select a box; in the table, left and right sort",
    ),
    (
        "Enter",
        "zoom in; in the table, find the function in the graph",
    ),
    ("Esc, Backspace", "zoom out; Esc then clears the search"),
    ("PgUp, PgDn", "go a screenful through deep stacks"),
    (
        "Home, End",
        "go to the root; follow the widest boxes to their end",
    ),
    ("/", "search: text, glob or regular expression"),
    ("n, N", "go to the next or the previous match, widest first"),
    (
        "t, Tab",
        "switch between the graph and the table of functions",
    ),
    (
        "a",
        "annotate the function's source; n goes through hot lines",
    ),
    (
        "b",
        "merge the function's boxes: callers above, callees below",
    ),
    ("f", "flip between callers and callees"),
    ("m, M", "show the next or the previous metric"),
    ("p, Space", "pause the picture; the capture goes on"),
    (
        "r, R",
        "show only what comes from now on; show the whole run",
    ),
    (
        "s",
        "save what is shown, in the format of the file's ending",
    ),
    ("w", "read the warnings"),
    (
        "mouse",
        "click selects, twice zooms in, right out; wheel scrolls",
    ),
    ("Ctrl-L, Ctrl-Z", "redraw; suspend"),
    ("q, Ctrl-C", "quit"),
];

pub fn draw(view: &mut View, buffer: &mut Buffer) {
    let (theme, width) = (view.theme, view.body.width);
    let (title, lines, first): (_, Vec<Line>, _) = match &mut view.focus {
        Focus::Help(first) => {
            let line = |&(keys, meaning): &(&str, &'static str)| {
                Line::from(vec![
                    Span::styled(format!("{keys:>16}  "), BOLD),
                    meaning.into(),
                ])
            };
            (" Keys", HELP.iter().map(line).collect(), first)
        }
        Focus::Warnings(first) => {
            let room = usize::from(width).saturating_sub(2);
            let lines = view
                .warnings
                .iter()
                .flat_map(|it| paragraphs(it, room, theme));
            (
                " Warnings",
                lines.map(|it| format!(" {it}").into()).collect(),
                first,
            )
        }
        _ => return,
    };
    let top = view.body.top();
    let area = Rect::new(0, top, width, buffer.area.height.saturating_sub(top + 1));
    if area.is_empty() {
        return;
    }
    Clear.render(area, buffer);
    buffer.set_style(Rect { height: 1, ..area }, theme.bar());
    buffer.set_string(0, top, title, theme.bar().patch(BOLD));
    *first = (*first).min(lines.len().saturating_sub(usize::from(area.height) - 1));
    for (y, line) in (top + 1..area.bottom()).zip(&lines[*first..]) {
        buffer.set_line(0, y, line, width);
    }
}

//! The flame graph.

use kflame_profile::{BoxId, FrameId, Owner};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Clear, Widget};

use super::text::{clipped, share, width};
use crate::terminal::graph::Graph;
use crate::terminal::theme::DIM;
use crate::terminal::view::View;

pub fn draw(view: &View, buffer: &mut Buffer) {
    if let Some(merged) = &view.merged {
        draw_graph(view, &merged.other_half, buffer);
    }
    draw_graph(view, &view.graph, buffer);
}

fn draw_graph(view: &View, graph: &Graph, buffer: &mut Buffer) {
    let (area, theme) = (view.area_of(graph), view.theme);
    if area.is_empty() {
        return;
    }
    let grows_down = graph.grows_down;
    let y_of = |index: u16| match grows_down {
        true => area.top() + index,
        false => area.bottom() - 1 - index,
    };
    let layout = graph.rows();
    let in_view = layout.rows.iter().enumerate().skip(graph.scroll);
    for (index, (depth, row)) in (0..area.height).zip(in_view) {
        // The halves of the merged view have a row in common.
        Clear.render(Rect::new(0, y_of(index), area.width, 1), buffer);
        for placed in &row.boxes {
            let place = Rect::new(
                placed.columns.start,
                y_of(index),
                placed.columns.len() as u16,
                1,
            );
            draw_box(
                view,
                graph,
                placed.id,
                depth < layout.zoom_depth,
                place,
                buffer,
            );
        }
        for crowd in &row.crowds {
            let dots = theme.glyph("░", ".").repeat(crowd.len());
            buffer.set_string(crowd.start, y_of(index), dots, DIM);
        }
    }

    let arrows = [theme.glyph("▲", "^"), theme.glyph("▼", "v")];
    let mut mark_more = |index, arrow| {
        let x = area.right().saturating_sub(8);
        buffer.set_string(x, y_of(index), format!(" {arrow} more "), theme.bar());
    };
    if graph.scroll > 0 {
        mark_more(0, arrows[usize::from(!grows_down)]);
    }
    if layout.rows.len() > graph.scroll + usize::from(area.height) {
        mark_more(area.height - 1, arrows[usize::from(grows_down)]);
    } else if graph.flame.total(graph.zoom) == 0 {
        let text = match graph.zoom {
            BoxId::ROOT if view.feed.is_live => "nothing so far",
            BoxId::ROOT if view.merged.is_some() => "this function has none of this metric",
            BoxId::ROOT => "this metric is 0 everywhere",
            _ => "nothing in this zoom: Esc zooms out",
        };
        let x = area.width.saturating_sub(text.len() as u16) / 2;
        let index = (layout.rows.len() - graph.scroll + usize::from(area.height)) / 2;
        if index < area.height.into() {
            buffer.set_string(x, y_of(index as u16), text, DIM);
        }
    }
}

fn draw_box(
    view: &View,
    graph: &Graph,
    id: BoxId,
    leads_to_zoom: bool,
    place: Rect,
    buffer: &mut Buffer,
) {
    let (flame, theme) = (&graph.flame, view.theme);
    let is_selected = id == graph.selected && std::ptr::eq(graph, &view.graph);
    let search = (view.search.as_ref()).filter(|it| !it.found.is_empty() || view.merged.is_some());
    let is_match = id != BoxId::ROOT && search.is_some_and(|it| it.matches(flame.label(id)));
    let (usual, colour) = view.look(flame.frame(id), flame.change(id));
    let style: Style = match () {
        _ if is_selected => theme.selected(),
        _ if is_match => theme.matched(),
        _ if leads_to_zoom || search.is_some() => theme.faded(usual, colour),
        _ => usual,
    };

    let (mut open, close, fill) = if theme.has_colour() {
        (theme.glyph("▏", "|"), "", " ")
    } else {
        let (open, close) = brackets(view, flame.frame(id));
        (open, close, if is_match { "*" } else { " " })
    };
    if is_selected {
        open = theme.glyph("▸", ">");
    } else if place.width == 1 && !theme.has_colour() {
        open = if is_match { "*" } else { "|" };
    }
    let room = usize::from(place.width).saturating_sub(1 + close.len());
    let label = theme.text(flame.label(id));
    let mut text = match label.rsplit_once(" [") {
        // Half a module's name is only clutter.
        Some((name, _)) if width(&label) > room => clipped(name, room, theme),
        _ => clipped(&label, room, theme),
    };
    let figure = match flame.change(id) {
        Some(change) => format!(" {change} "),
        None => format!(
            " {} ",
            share(flame.total(id) as f64, flame.total(BoxId::ROOT) as f64)
        ),
    };
    let spare = room.saturating_sub(width(&text));
    match spare.checked_sub(figure.len()) {
        Some(gap) => text.extend([fill.repeat(gap), figure]),
        None => text += &fill.repeat(spare),
    }
    // Apart, so that a name that starts with a combining mark cannot join the edge.
    buffer.set_string(place.right() - 1, place.y, close, style);
    buffer.set_string(place.x, place.y, open, style);
    if room > 0 {
        buffer.set_stringn(place.x + 1, place.y, text, room, style);
    }
}

/// Without colour, the ends of a box tell whose code it is.
fn brackets(view: &View, frame: Option<FrameId>) -> (&'static str, &'static str) {
    let profile = &view.feed.shown;
    match frame.map_or(Owner::Nobody, |it| profile.owner(profile.frame(it))) {
        Owner::Driver => ("{", "}"),
        Owner::Kernel => ("[", "]"),
        Owner::Bpf => ("<", ">"),
        Owner::User => ("(", ")"),
        Owner::Nobody => ("|", "|"),
    }
}

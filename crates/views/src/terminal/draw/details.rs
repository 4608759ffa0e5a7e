//! Two lines about the selection.

use kflame_profile::text::{amount, grouped};
use kflame_profile::{BoxId, Change, FrameId, Orientation, Unit};
use ratatui::text::{Line, Span};

use super::text::{clipped, share, spread, tail, width};
use crate::terminal::rows::path_to;
use crate::terminal::theme::BOLD;
use crate::terminal::view::View;

pub fn lines(view: &View, room: usize) -> Vec<Line<'static>> {
    let (name, figures) = if !view.shows_table {
        let (flame, id) = (&view.graph.flame, view.graph.selected);
        (
            name(view, flame.label(id), flame.frame(id), room),
            of_box(view, id),
        )
    } else if let Some(function) = view.table.selection() {
        let (place, count) = (view.table.selected + 1, view.table.functions.len());
        let mut figures = vec![format!(
            "{} of {}",
            grouped(place as u64),
            grouped(count as u64)
        )];
        if view.feed.shown.pair(view.metric).is_some() {
            figures.push(format!("self {}", both_sides(function.own, unit(view))));
            figures.push(format!("total {}", both_sides(function.total, unit(view))));
        }
        (
            name(view, &function.label, Some(function.frame), room),
            figures,
        )
    } else {
        (name(view, "no functions", None, room), Vec::new())
    };
    let figures = format!(" {}", figures.join(view.theme.glyph(" · ", "; ")));
    vec![name, clipped(&figures, room, view.theme).into()]
}

fn name(view: &View, label: &str, frame: Option<FrameId>, room: usize) -> Line<'static> {
    let theme = view.theme;
    let label = clipped(&format!(" {}", theme.text(label)), room, theme);
    let source = frame.and_then(|it| view.feed.shown.frame(it).source.as_ref());
    let source = source.map(|it| match it.line {
        0 => format!("{} ", theme.text(&it.file)),
        line => format!("{}:{line} ", theme.text(&it.file)),
    });
    let spare = room.saturating_sub(width(&label) + 2);
    let source = source
        .filter(|_| spare > 8)
        .map(|it| tail(&it, spare, theme));
    let source = source.map(|it| Span::styled(it, theme.bar()));
    let label = Span::styled(label, theme.bar().patch(BOLD));
    spread(vec![label], source.into_iter().collect(), room, theme.bar())
}

fn of_box(view: &View, id: BoxId) -> Vec<String> {
    let (flame, zoom, unit) = (&view.graph.flame, view.graph.zoom, unit(view));
    let (total, all) = (flame.total(id) as f64, flame.total(BoxId::ROOT) as f64);
    let metric = view
        .theme
        .text(&view.feed.shown.metrics()[view.metric].name);
    let mut figures = vec![
        match flame.change(id) {
            Some(change) => format!("{change}: {}", both_sides(change, unit)),
            None => format!("{} {metric}", amount(total, unit)),
        },
        format!("{} of all", share(total, all)),
    ];
    if zoom != BoxId::ROOT && path_to(flame, id).contains(&zoom) {
        figures.push(format!(
            "{} of zoom",
            share(total, flame.total(zoom) as f64)
        ));
    }
    let own = flame.own(id) as f64;
    let own_figures = format!("{} ({})", amount(own, unit), share(own, all));
    match view.orientation() {
        Orientation::Callees => figures.push(format!("self {own_figures}")),
        // From this end, what stops at a box is not its own work but the start of a stack.
        Orientation::Callers if own > 0.0 => figures.push(format!("starts here {own_figures}")),
        Orientation::Callers => {}
    }
    figures
}

fn both_sides(change: Change, unit: Unit) -> String {
    format!(
        "{} -> {}",
        amount(change.before, unit),
        amount(change.after, unit)
    )
}

fn unit(view: &View) -> Unit {
    view.feed.shown.metrics()[view.metric].unit
}

//! Two lines about the selection.

use kflame_profile::text::{amount, grouped};
use kflame_profile::{BoxId, Change, FrameId, Orientation, Unit};
use ratatui::text::{Line, Span};

use super::text::{clipped, share, spread, tail, width};
use crate::terminal::listing::Listing;
use crate::terminal::rows::path_to;
use crate::terminal::table::Column;
use crate::terminal::theme::BOLD;
use crate::terminal::view::View;

pub fn lines(view: &View, room: usize) -> Vec<Line<'static>> {
    let (name, figures) = if let Some(listing) = &view.listing {
        (
            name(view, &listing.label, None, room),
            of_line(view, listing),
        )
    } else if !view.shows_table {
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
            figures.push(format!("self {}", both_sides(view, function.own)));
            figures.push(format!("total {}", both_sides(view, function.total)));
            figures.rotate_left(1);
            if view.table.order == Column::Total {
                figures.swap(0, 1);
            }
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
    let (total, root) = (flame.total(id) as f64, flame.total(BoxId::ROOT) as f64);
    let all = match view.merged {
        Some(_) => view.feed.shown.total(view.metric) as f64,
        None => root,
    };
    let metric = view
        .theme
        .text(&view.feed.shown.metrics()[view.metric].name);
    let mut figures = vec![
        match flame.change(id) {
            Some(change) => format!("{change}: {}", both_sides(view, change)),
            None => format!("{} {metric}", amount(total, unit)),
        },
        format!("{} of all", share(total, all)),
    ];
    if view.merged.is_some() && id != BoxId::ROOT {
        figures.push(format!("{} of function", share(total, root)));
    }
    if zoom != BoxId::ROOT && path_to(flame, id).contains(&zoom) {
        figures.push(format!(
            "{} of zoom",
            share(total, flame.total(zoom) as f64)
        ));
    }
    let own = flame.own(id) as f64;
    let own_figures = match flame.own_change(id) {
        Some(change) => both_sides(view, change),
        None => format!("{} ({})", amount(own, unit), share(own, all)),
    };
    match view.orientation() {
        Orientation::Callees => figures.push(format!("self {own_figures}")),
        // From this end, what stops at a box is not its own work but the start of a stack.
        Orientation::Callers if own > 0.0 => figures.push(format!("starts here {own_figures}")),
        Orientation::Callers => {}
    }
    figures
}

/// Lines move from one build to the next, so in a comparison these are of one side, as measured.
fn of_line(view: &View, listing: &Listing) -> Vec<String> {
    let (annotation, unit) = (&listing.annotation, unit(view));
    let (whole, unplaced) = (annotation.function.total as f64, annotation.unplaced.total);
    let metric = view
        .theme
        .text(&view.feed.shown.metrics()[view.metric].name);
    let mut figures = vec![format!("{} {metric}", amount(whole, unit))];
    if let Some(row) = listing.selection() {
        let total = amount(listing.share(row).total as f64, unit);
        figures[0] = format!("line {}: {total} of {}", row.line, figures[0]);
        if unplaced > 0 {
            figures.push(format!(
                "{} on no known line",
                share(unplaced as f64, whole)
            ));
        }
        let order = listing.by_heat();
        if let Some(rank) = order.iter().position(|&it| it == listing.selected) {
            figures.push(format!("hot line {} of {}", rank + 1, order.len()));
        }
    }
    figures
}

/// The mark comes before the figure, so that no narrow window cuts it off.
fn both_sides(view: &View, change: Change) -> String {
    let is_scaled = view.feed.shown.scaling(view.metric).is_some();
    let mark = if is_scaled { "scaled " } else { "" };
    let [before, after] = [change.before, change.after].map(|it| amount(it, unit(view)));
    format!("{mark}{before} -> {after}")
}

fn unit(view: &View) -> Unit {
    view.feed.shown.metrics()[view.metric].unit
}

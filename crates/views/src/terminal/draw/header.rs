//! The title, the state of the run, its losses, and the key to the colours.

use kflame_profile::text::{amount, grouped};
use kflame_profile::{BoxId, Change, Orientation, Owner, Unit};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{clipped, flow, share, spread, width};
use crate::terminal::theme::{BOLD, DIM, PLAIN};
use crate::terminal::view::View;

pub fn lines(view: &View, room: usize) -> Vec<Line<'static>> {
    let (profile, theme) = (&view.feed.shown, view.theme);
    let mut lines = vec![title(view, room)];
    // Losses come first and wrap, so that no window hides them.
    let losses = flow(profile.losses().iter(), ", ", room.saturating_sub(2));
    let alarm = |text| Line::from(Span::styled(format!(" {text} "), theme.alarm()));
    lines.extend(losses.into_iter().map(alarm));

    let mut caption = profile.caption(view.metric);
    if !theme.has_colour() {
        caption.retain(|part| !part.starts_with("red "));
    }
    if view.feed.is_reset() {
        caption.insert(0, "since the reset".into());
    }
    let caption = caption.iter().map(|it| theme.text(it));
    let caption = flow(caption, theme.glyph(" · ", "; "), room.saturating_sub(1));
    let has_losses = lines.len() > 1;
    // How a comparison is scaled comes first, so it is never among what is left out.
    for (index, text) in caption.into_iter().take(2).enumerate() {
        match lines.last_mut() {
            Some(last) if has_losses && index == 0 && last.width() + width(&text) < room => {
                last.push_span(format!(" {text}"));
            }
            _ => lines.push(format!(" {text}").into()),
        }
    }
    lines.push(spread(subject(view, room), legend(view), room, PLAIN));
    lines
}

fn title(view: &View, room: usize) -> Line<'static> {
    let (feed, theme) = (&view.feed, view.theme);
    let mut state = Vec::new();
    if let Some(rate) = feed.rate.filter(|_| feed.is_live) {
        let rate = if rate < 10.0 { rate } else { rate.round() };
        let text = format!(" {} hits/s ", amount(rate, Unit::Count));
        state.push(Span::styled(text, theme.bar()));
    }
    if feed.is_paused {
        state.push(Span::styled(" PAUSED ", theme.badge()));
    } else if feed.is_live {
        state.push(Span::styled(theme.glyph(" ● live ", " live "), theme.bar()));
    }
    let name = Span::styled(" kflame ", theme.badge());
    let taken = name.width() + 1 + state.iter().map(Span::width).sum::<usize>();
    let title = &feed.shown.title;
    let title = theme.text(title.strip_prefix("kflame ").unwrap_or(title));
    let title = clipped(&title, room.saturating_sub(taken), theme);
    let title = Span::styled(format!(" {title}"), theme.bar().patch(BOLD));
    spread(vec![name, title], state, room, theme.bar())
}

/// What the search found, or else how to read what is below.
fn subject(view: &View, room: usize) -> Vec<Span<'static>> {
    let is_scaled = view.feed.shown.scaling(view.metric).is_some();
    let Some(search) = view.search.as_ref().filter(|_| view.listing.is_none()) else {
        let text = match (view.shows_table, view.orientation()) {
            _ if view.listing.is_some() => match view.feed.shown.pair(view.metric) {
                Some(pair) if pair.before == view.metric => {
                    " source: shares of the function before, as measured"
                }
                Some(_) => " source: shares of the function after, as measured",
                None => " source: shares of the function",
            },
            _ if view.merged.is_some() => " merged: callers above, callees below",
            (true, _) if is_scaled => " largest changes from the scaled before",
            (true, _) if view.feed.shown.comparison.is_some() => " largest changes",
            (true, _) => " top functions",
            (_, Orientation::Callers) => " callers: a box is called from below",
            (_, Orientation::Callees) => " callees: a box calls those above",
        };
        return vec![Span::styled(text, DIM)];
    };
    let all = match view.merged {
        Some(_) => view.graph.flame.total(BoxId::ROOT),
        None => view.feed.shown.total(view.metric),
    } as f64;
    let matched = share(search.matched as f64, all);
    let count = grouped(search.found.len() as u64);
    let mut outcome = match search.rank(&view.graph.flame, view.graph.selected) {
        Some(rank) => format!(" {matched} matched, {} of {count} ", grouped(rank as u64)),
        None if search.found.is_empty() => " no match ".into(),
        None if search.found.len() == 1 => format!(" {matched} matched in 1 place "),
        None => format!(" {matched} matched in {count} places "),
    };
    if view.merged.is_some() {
        outcome += if view.graph.grows_down {
            "among callees "
        } else {
            "among callers "
        };
    }
    let room = room.saturating_sub(outcome.len() + 3);
    let text = clipped(&view.theme.text(&search.text), room, view.theme);
    vec![
        Span::raw(" "),
        Span::styled(format!(" {text} "), view.theme.matched()),
        Span::styled(outcome, BOLD),
    ]
}

fn legend(view: &View) -> Vec<Span<'static>> {
    let theme = view.theme;
    let change = |before, after| theme.change(Change { before, after });
    let entries = match (view.feed.shown.comparison.is_some(), theme.has_colour()) {
        _ if view.listing.is_some() => Vec::new(),
        (true, true) => vec![
            ("shrank", change(3.0, 1.0)),
            ("same", change(1.0, 1.0)),
            ("grew", change(1.0, 3.0)),
        ],
        (false, true) => [
            ("driver", Owner::Driver),
            ("kernel", Owner::Kernel),
            ("BPF", Owner::Bpf),
            ("user", Owner::User),
        ]
        .map(|(name, owner)| (name, theme.owner(owner, "")))
        .into(),
        (false, false) if !view.shows_table => {
            return vec![Span::raw("{driver} [kernel] <BPF> (user) ")];
        }
        (_, false) => Vec::new(),
    };
    let entry = |(name, style): (&str, Style)| {
        let ink = PLAIN.fg(style.bg.unwrap_or_default());
        [
            Span::styled(theme.glyph(" ■", " #"), ink),
            format!(" {name} ").into(),
        ]
    };
    entries.into_iter().flat_map(entry).collect()
}

//! A flame graph as one SVG file, with zoom and search, that needs no network.

use std::io::{self, Write};
use std::time::Duration;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use kflame_profile::text::{elapsed, grouped, printable};
use kflame_profile::{FrameId, FrameKind, Profile, Unit};

use crate::{colours, names};

pub use kflame_profile::CUT_MARK;

/// Which end of the stacks a picture grows from. Either way a caller lies below what it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    /// From the innermost frames, at the top, towards their callers.
    Callers,
    /// From the outermost frames, at the bottom, towards what they call.
    Callees,
}

/// Draws one metric.
pub fn write(
    profile: &Profile,
    metric_index: usize,
    orientation: Orientation,
    out: impl Write,
) -> io::Result<()> {
    let title = printable(&profile.title);
    let subtitle = subtitle(profile, metric_index);
    if profile.total(metric_index) == 0 {
        let reason = match profile.stack_count() {
            0 => "no hits yet",
            _ => "this metric is zero on every stack",
        };
        return write_empty(&title, &subtitle, reason, out);
    }

    let names = names::of_frames(profile);
    let mut palette = PaletteMap::default();
    for (name, frame) in names.iter().zip(profile.frames()) {
        palette.insert(name, colours::of_frame(frame));
    }
    for name in ["", CUT_MARK, names::NO_STACK] {
        palette.insert(name, colours::GREY);
    }

    let metric = &profile.metrics()[metric_index];
    let mut options = Options::default();
    options.title = title.into_owned();
    options.subtitle = Some(subtitle);
    options.count_name = match metric.unit {
        Unit::Count => printable(&metric.name).into_owned(),
        Unit::Nanoseconds => "ns".into(),
    };
    options.direction = match orientation {
        Orientation::Callers => Direction::Inverted,
        Orientation::Callees => Direction::Straight,
    };
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 250)));
    options.text_truncate_direction = TextTruncateDirection::Right;
    // inferno sorts lines as text, which puts `f2` between `f` and `f;g` and so draws `f` in two
    // pieces. As a flame chart it keeps our order, back to front.
    options.flame_chart = true;
    let lines = lines(profile, metric_index, orientation, &names);
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}

/// Folded lines that start at the picture's root, sorted frame by frame.
fn lines(
    profile: &Profile,
    metric_index: usize,
    orientation: Orientation,
    names: &[String],
) -> Vec<String> {
    let mut path = Vec::new();
    let mut stacks = Vec::with_capacity(profile.stack_count());
    for (node, value) in profile.stacks(metric_index) {
        let cut = profile.path(node, &mut path);
        // The values that split a profile stay at the root, whichever way the stacks grow.
        let is_label = |&&id: &&FrameId| profile.frame(id).kind == FrameKind::Label;
        let labels = path.iter().take_while(is_label).count();
        let mut frames: Vec<&str> = path.iter().map(|id| &*names[id.index()]).collect();
        frames.splice(labels..labels, cut.then_some(CUT_MARK));
        if frames.is_empty() {
            frames.push(names::NO_STACK);
        }
        if orientation == Orientation::Callers {
            frames[labels..].reverse();
        }
        stacks.push((frames, value));
    }
    stacks.sort_unstable();
    stacks
        .into_iter()
        .map(|(frames, value)| format!("{} {value}", frames.join(";")))
        .collect()
}

fn subtitle(profile: &Profile, metric_index: usize) -> String {
    let accounting = &profile.accounting;
    let hits = kflame_profile::text::counted(accounting.hits, "hit");
    let mut text = format!("{hits} in {}", elapsed(profile.duration));
    if profile.metrics().len() > 1 {
        let (metric, total) = (
            &profile.metrics()[metric_index],
            profile.total(metric_index),
        );
        let total = match metric.unit {
            Unit::Count => grouped(total),
            Unit::Nanoseconds => format!("{:.2?}", Duration::from_nanos(total)),
        };
        text += &format!("; width is {}, {total} in all", printable(&metric.name));
    }
    if accounting.every > 1 {
        text += &format!(
            "; 1 in {} measured and scaled up",
            grouped(accounting.every)
        );
    }
    for (name, count) in accounting.shortfalls() {
        text += &format!("; {} {name}", grouped(count));
    }
    text
}

fn write_empty(title: &str, subtitle: &str, reason: &str, mut out: impl Write) -> io::Result<()> {
    let [title, subtitle] = [title, subtitle].map(|text| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    });
    writeln!(
        out,
        r##"<?xml version="1.0" standalone="no"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="120" font-family="monospace" text-anchor="middle">
<rect width="100%" height="100%" fill="#fafafa"/>
<text id="title" x="50%" y="24" font-size="17">{title}</text>
<text id="subtitle" x="50%" y="48" font-size="12" fill="#606060">{subtitle}</text>
<text x="50%" y="92" font-size="17" fill="#606060">{reason}</text>
</svg>"##
    )
}

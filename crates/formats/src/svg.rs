//! A flame graph as one SVG file, with zoom and search, that needs no network.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use kflame_profile::text::printable;
use kflame_profile::{BoxId, Flame, Orientation, Owner, Profile, Rgb, Unit};

use crate::names;
use crate::svg_lines::{self, Boxes};

/// A box that is less than one part in this many of the whole is left out, as inferno would do.
const FINEST_PART: u64 = 10_000;

/// inferno has no line for a value of the root alone.
const TOO_NARROW: &str = "[too narrow to draw]";

/// Draws the profile's shown metric. Either way that it grows, a caller lies below what it calls.
pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let metric_index = profile.shown_metric;
    let title = printable(&profile.title);
    let subtitle = [profile.caption(metric_index), profile.losses()]
        .concat()
        .join("; ");
    if profile.total(metric_index) == 0 {
        let reason = match profile.stack_count() {
            0 => "no hits yet",
            _ => "this metric is zero on every stack",
        };
        return write_empty(&title, &subtitle, reason, out);
    }

    let mut palette = PaletteMap::default();
    let flame = Flame::new(profile, metric_index, profile.orientation);
    let (lines, boxes) = lines(profile, &flame, &mut palette);
    let metric = &profile.metrics()[metric_index];
    let mut options = Options::default();
    options.title = title.into_owned();
    options.subtitle = Some(subtitle);
    options.count_name = match metric.unit {
        Unit::Count => printable(&metric.name).into_owned(),
        Unit::Millionths => format!("millionths of {}", printable(&metric.name)),
        Unit::Nanoseconds => "ns".into(),
        Unit::Bytes => "bytes".into(),
    };
    options.direction = match profile.orientation {
        Orientation::Callers => Direction::Inverted,
        Orientation::Callees => Direction::Straight,
    };
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 250)));
    options.text_truncate_direction = TextTruncateDirection::Right;
    // inferno sorts lines as text, which puts `f2` between `f` and `f;g` and so draws `f` in two
    // pieces. As a flame chart it keeps our order, back to front.
    options.flame_chart = true;
    let lines = lines.iter().rev().map(String::as_str);
    if profile.frames().iter().all(|it| it.source.is_none()) {
        return flamegraph::from_lines(&mut options, lines, out);
    }
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines, &mut svg)?;
    let svg = String::from_utf8_lossy(&svg);
    out.write_all(svg_lines::add(&svg, profile, &flame, &boxes, options.frame_height).as_bytes())
}

/// Folded lines that start at the picture's root, in the picture's order, and each name's colour.
fn lines(profile: &Profile, flame: &Flame, palette: &mut PaletteMap) -> (Vec<String>, Boxes) {
    let (mut boxes, mut left) = (Boxes::default(), 0_u64);
    let narrowest = flame.total(BoxId::ROOT) / FINEST_PART;
    let mut colour = |name: &str, [r, g, b]: Rgb| palette.insert(name, Color::new(r, g, b));
    colour("", Owner::Nobody.colour(""));

    let (mut lines, mut stack, mut lengths) = (Vec::new(), String::new(), vec![0]);
    for block in flame.layout(BoxId::ROOT, narrowest) {
        if block.depth > 0 {
            let (name, rgb) = name_and_colour(profile, flame, block.id);
            boxes.insert((block.depth, left), block.id);
            colour(&name, rgb);
            lengths.truncate(block.depth);
            stack.truncate(lengths[block.depth - 1]);
            stack.extend((block.depth > 1).then_some(';'));
            stack += &name;
            lengths.push(stack.len());
        }
        let drawn = flame.children(block.id, narrowest).into_iter();
        let drawn = drawn.map(|it| flame.total(it)).fold(0, u64::saturating_add);
        if let rest @ 1.. = flame.total(block.id).saturating_sub(drawn) {
            left = left.saturating_add(rest);
            lines.push(format!(
                "{} {rest}",
                if stack.is_empty() { TOO_NARROW } else { &stack }
            ));
        }
    }
    colour(TOO_NARROW, Owner::Nobody.colour(""));
    (lines, boxes)
}

/// inferno colours by name, so in a comparison each box's change is part of its name.
fn name_and_colour(profile: &Profile, flame: &Flame, id: BoxId) -> (String, Rgb) {
    let name = names::escape(flame.label(id));
    match (
        flame.change(id),
        flame.frame(id).map(|it| profile.frame(it)),
    ) {
        (Some(change), _) => (format!("{name} ({change})"), change.colour()),
        (None, Some(frame)) => (name, profile.owner(frame).colour(&frame.name)),
        (None, None) => (name, Owner::Nobody.colour("")),
    }
}

pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn write_empty(title: &str, subtitle: &str, reason: &str, mut out: impl Write) -> io::Result<()> {
    let [title, subtitle] = [title, subtitle].map(escape);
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

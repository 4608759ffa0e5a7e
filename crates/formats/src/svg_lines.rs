//! Source lines in the tooltips of an SVG. inferno takes tooltips only by name, and each box of a
//! function has lines of its own, so they are added to what it has written.

use std::cmp::Reverse;
use std::fmt::Write;

use kflame_profile::text::printable;
use kflame_profile::{BoxId, Flame, FrameKind, Orientation, Profile, SourceLine};
use rustc_hash::FxHashMap;

use crate::names;

const MOST_LINES: usize = 5;

/// Else a search for `read` would find every function of fs/read_write.c.
const SEARCH_NAMES_ONLY: &str = r#"<script type="text/ecmascript">function g_to_func(e) { return g_to_text(e).split("\n")[0]; }</script>"#;

/// The drawn boxes, by their depth and the sum of the values to their left.
pub(crate) type Boxes = FxHashMap<(usize, u64), BoxId>;

type Values<'a> = FxHashMap<&'a SourceLine, u64>;

/// `row_height` is the distance from one depth to the next.
pub(crate) fn add(
    svg: &str,
    profile: &Profile,
    flame: &Flame,
    boxes: &Boxes,
    row_height: usize,
) -> String {
    let lines = by_box(profile, flame);
    let pieces = || svg.split("</title>");
    let rows = pieces().filter_map(|it| attribute(it, " y=\""));
    let root_row = match profile.orientation {
        Orientation::Callers => rows.min(),
        Orientation::Callees => rows.max(),
    };
    let tooltip = |after_title: &str| {
        let depth = attribute(after_title, " y=\"")?.abs_diff(root_row?) as usize / row_height;
        let id = boxes.get(&(depth, attribute(after_title, " fg:x=\"")?))?;
        Some(describe(lines.get(id)?, flame.total(*id)))
    };
    let mut out = String::with_capacity(svg.len());
    for (index, piece) in pieces().enumerate() {
        // inferno's script takes all before the last pair of brackets for the name.
        if let Some(text) = tooltip(piece).filter(|_| out.ends_with(')')) {
            out.insert_str(out.len() - 1, &text);
        }
        out += if index > 0 { "</title>" } else { "" };
        out += piece;
    }
    if let Some(end) = out.rfind("</svg>") {
        out.insert_str(end, SEARCH_NAMES_ONLY);
    }
    out
}

/// A number of the `rect` that the text starts with.
fn attribute(text: &str, opening: &str) -> Option<u64> {
    let (rect, _) = text.trim_start().strip_prefix("<rect")?.split_once('>')?;
    rect.split_once(opening)?.1.split_once('"')?.0.parse().ok()
}

fn by_box<'a>(profile: &'a Profile, flame: &Flame) -> FxHashMap<BoxId, Values<'a>> {
    let (mut lines, mut path) = (FxHashMap::<_, Values>::default(), Vec::new());
    let is_code = |id: &_| profile.frame(*id).kind != FrameKind::Label;
    for (node, value) in profile.stacks(profile.shown_metric) {
        profile.path(node, &mut path);
        if profile.orientation == Orientation::Callees {
            path.reverse();
        }
        let boxes = std::iter::successors(Some(flame.end(node)), |&it| flame.parent(it));
        let boxes = boxes.filter(|&it| flame.frame(it).is_some_and(|it| is_code(&it)));
        for (id, frame) in boxes.zip(path.iter().copied().filter(is_code)) {
            if let Some(source) = &profile.frame(frame).source {
                let sum = lines.entry(id).or_default().entry(source).or_default();
                *sum = sum.saturating_add(value);
            }
        }
    }
    lines
}

/// The heaviest lines, each with its share of the box, as XML text without brackets.
fn describe(lines: &Values, total: u64) -> String {
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|&(source, value)| (Reverse(value), &source.file, source.line));
    let mut text = String::new();
    for &(source, &value) in lines.iter().take(MOST_LINES) {
        text += &format!(";\n{}", printable(&names::line(source)));
        if value < total {
            let _ = write!(text, " {:.1}%", 100.0 * value as f64 / total as f64);
        }
    }
    if let more @ 1.. = lines.len().saturating_sub(MOST_LINES) {
        let _ = write!(text, ";\nand {more} more");
    }
    crate::svg::escape(&text.replace('(', "[").replace(')', "]"))
}

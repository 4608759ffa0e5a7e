//! The table of `--ips`.

use std::cmp::Reverse;

use kflame_profile::text::{grouped, printable};
use kflame_profile::{Frame, Metric, Profile};
use serde_json::json;

use crate::inlines::{self, Expander};
use kflame_formats::json_line;

/// One long name must not push every line off the screen.
const WIDEST: usize = 40;

/// The most sampled instruction comes first.
pub fn render(
    instructions: Vec<(Frame, u64)>,
    mut lines: Option<Expander>,
    as_json: bool,
) -> String {
    // A profile knows how to number namesakes.
    let mut profile = Profile::new(vec![Metric::count("samples")]);
    let mut rows = Vec::new();
    for (frame, samples) in instructions {
        let frame = profile.intern(frame);
        let node = profile.stack(&[frame], false);
        profile.add(node, 0, samples);
        rows.push((frame, samples));
    }
    let labels = profile.labels();
    rows.sort_by_key(|&(frame, samples)| (Reverse(samples), &labels[frame]));

    let widths = labels.iter().map(|it| printable(it).chars().count());
    let width = widths.max().unwrap_or(0).clamp("INSTRUCTION".len(), WIDEST);
    let row = |samples: &str, share: &str, label: &str, source: Option<String>| {
        let label = printable(label);
        match source.as_deref().map(printable) {
            Some(source) => format!("{samples:>11}  {share:>6}  {label:width$}  {source}\n"),
            None => format!("{samples:>11}  {share:>6}  {label}\n"),
        }
    };
    let mut text = String::new();
    if !as_json {
        text += &row(
            "SAMPLES",
            "SHARE",
            "INSTRUCTION",
            lines.as_ref().map(|_| "SOURCE".into()),
        );
    }
    for (id, samples) in rows {
        let (frame, label) = (profile.frame(id), &labels[id]);
        let share = samples as f64 / profile.total(0) as f64;
        let levels = (lines.as_mut()).map(|it| it.stack(std::slice::from_ref(frame)).concat());
        text += &if as_json {
            let mut row = json!({
                "instruction": label,
                "function": frame.name,
                "offset": frame.offset,
                "module": frame.module,
                "samples": samples,
                "share": share,
            });
            if let Some(levels) = levels {
                row["source"] = inlines::text::as_json(&levels);
            }
            json_line(row)
        } else {
            let source = levels.and_then(|it| inlines::text::as_text(&it));
            row(
                &grouped(samples),
                &format!("{:.1}%", share * 100.0),
                label,
                source,
            )
        };
    }
    lines.iter_mut().for_each(inlines::warn);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_the_terminal_through_json() {
        let name = "a\u{9b}2J";
        let line = render(vec![(Frame::kernel(name), 1)], None, true);
        assert!(line.is_ascii(), "{line:?}");
        let row: serde_json::Value = serde_json::from_str(&line).unwrap();
        assert_eq!(row["function"], name);
    }
}

//! The table of `--ips`.

use std::cmp::Reverse;
use std::fmt::Write;

use kflame_profile::text::{grouped, printable};
use kflame_profile::{Frame, Metric, Profile};
use serde_json::json;

use kflame_formats::json_line;

/// The most sampled instruction comes first.
pub fn render(instructions: Vec<(Frame, u64)>, as_json: bool) -> String {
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

    let mut text = String::new();
    if !as_json {
        text += "    SAMPLES   SHARE  INSTRUCTION\n";
    }
    for (id, samples) in rows {
        let (frame, label) = (profile.frame(id), &labels[id]);
        let share = samples as f64 / profile.total(0) as f64;
        let _ = if as_json {
            let row = json!({
                "instruction": label,
                "function": frame.name,
                "offset": frame.offset,
                "module": frame.module,
                "samples": samples,
                "share": share,
            });
            text.write_str(&json_line(row))
        } else {
            let (samples, percent) = (grouped(samples), share * 100.0);
            writeln!(text, "{samples:>11}  {percent:5.1}%  {}", printable(label))
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_the_terminal_through_json() {
        let name = "a\u{9b}2J";
        let line = render(vec![(Frame::kernel(name), 1)], true);
        assert!(line.is_ascii(), "{line:?}");
        let row: serde_json::Value = serde_json::from_str(&line).unwrap();
        assert_eq!(row["function"], name);
    }
}

//! The comparison as a table, or as JSON Lines.

use kflame_profile::Unit;
use kflame_profile::text::{amount, grouped, percent};
use serde_json::json;

use super::chance::Proportion;
use super::shares::{Share, Verdict, Whole};

const HEADINGS: [&str; 8] = [
    "function",
    "share of",
    "self cpu",
    "samples",
    "exact",
    "sampled",
    "95% interval",
    "note",
];

pub fn json(rows: &[Share]) -> String {
    let line = |row: &Share| {
        let interval = row.sampled.map(Proportion::interval);
        let object = json!({
            "function": row.function,
            "share_of": whole(row),
            "cpu_ns": row.cpu_ns,
            "samples": row.samples,
            "exact_share": row.exact,
            "sampled_share": row.sampled.map(Proportion::share),
            "sampled_low": interval.map(|it| it.0),
            "sampled_high": interval.map(|it| it.1),
            "disagree": row.verdict == Verdict::Disagree,
            "too_few": row.verdict == Verdict::TooFewSamples,
            "too_short": row.verdict == Verdict::CallsTooShort,
        });
        format!("{object}\n")
    };
    rows.iter().map(line).collect()
}

pub fn text(rows: &[Share]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut lines = vec![HEADINGS.map(String::from)];
    lines.extend(rows.iter().map(cells));
    let width = |column: usize| lines.iter().map(|it| it[column].chars().count()).max();
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|it| width(it).unwrap_or(0));
    let line = |cells: &[String; HEADINGS.len()]| {
        let columns = cells.iter().zip(widths).zip(HEADINGS);
        let padded = columns.map(|((cell, width), heading)| match heading {
            "function" | "share of" | "note" => format!("{cell:<width$}  "),
            _ => format!("{cell:>width$}  "),
        });
        format!("{}\n", padded.collect::<String>().trim_end())
    };
    lines.iter().map(line).collect()
}

fn cells(row: &Share) -> [String; HEADINGS.len()] {
    let interval = row.sampled.map(Proportion::interval);
    let note = match row.verdict {
        Verdict::Agree => "",
        Verdict::Disagree => "* disagree",
        Verdict::TooFewSamples => "too few samples",
        Verdict::CallsTooShort => "calls too short",
    };
    [
        row.function.clone().unwrap_or_else(|| "(all)".into()),
        whole(row).into(),
        amount(row.cpu_ns as f64, Unit::Nanoseconds),
        grouped(row.samples),
        percent(row.exact),
        row.sampled.map_or("-".into(), |it| percent(it.share())),
        interval.map_or("-".into(), |(low, high)| {
            format!("{} to {}", percent(low), percent(high))
        }),
        note.into(),
    ]
}

fn whole(row: &Share) -> &'static str {
    match row.whole {
        Whole::Functions => "functions",
        Whole::Cpus => "cpus",
    }
}

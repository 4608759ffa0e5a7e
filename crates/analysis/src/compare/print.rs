//! The comparison as a table, or as JSON Lines.

use kflame_profile::Unit;
use kflame_profile::text::{amount, grouped, percent, printable};
use serde_json::json;

use super::chance::Proportion;
use super::shares::{Share, Verdict, Whole};
use kflame_formats::{columns, json_lines};

pub fn json(rows: &[Share]) -> String {
    json_lines(rows.iter().map(|row| {
        let interval = row.sampled.map(Proportion::interval);
        json!({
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
        })
    }))
}

pub fn text(rows: &[Share]) -> String {
    columns::align(rows.iter().map(cells), &["function", "share of", "note"])
}

fn cells(row: &Share) -> Vec<columns::Cell> {
    let interval = row.sampled.map(Proportion::interval);
    let note = match row.verdict {
        Verdict::Agree => "",
        Verdict::Disagree => "* disagree",
        Verdict::TooFewSamples => "too few samples",
        Verdict::CallsTooShort => "calls too short",
    };
    let function = row.function.as_deref().unwrap_or("(all)");
    let sampled = row.sampled.map_or("-".into(), |it| percent(it.share()));
    let interval = interval.map_or("-".into(), |(low, high)| {
        format!("{} to {}", percent(low), percent(high))
    });
    vec![
        ("function", printable(function).into()),
        ("share of", whole(row).into()),
        ("self cpu", amount(row.cpu_ns as f64, Unit::Nanoseconds)),
        ("samples", grouped(row.samples)),
        ("exact", percent(row.exact)),
        ("sampled", sampled),
        ("95% interval", interval),
        ("note", note.into()),
    ]
}

fn whole(row: &Share) -> &'static str {
    match row.whole {
        Whole::Functions => "functions",
        Whole::Cpus => "cpus",
    }
}

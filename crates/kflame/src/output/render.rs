//! The bytes of each kind of output.

use std::io;
use std::time::Duration;

use kflame_formats::{folded, pprof, svg};
use kflame_profile::text::printable_json;
use kflame_profile::{Accounting, Profile};
use kflame_views::web;
use serde_json::Value;

use super::Findings;
use crate::args::Format;

/// With `history`, a page has a time strip.
pub fn profile(
    profile: &Profile,
    format: Format,
    history: Option<&web::Run>,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match (format, history) {
        (Format::Folded, _) => folded::write(profile, &mut bytes),
        (Format::Svg, _) => svg::write(profile, &mut bytes),
        (Format::Pprof, _) => pprof::write(profile, &mut bytes),
        (Format::Html, Some(history)) => history.write_page(&mut bytes),
        (Format::Html, None) => web::write_page(profile, &mut bytes),
    }?;
    Ok(bytes)
}

pub fn summary(
    accounting: &Accounting,
    duration: Duration,
    findings: &Findings,
) -> io::Result<Vec<u8>> {
    let mut summary = serde_json::to_value(accounting)?;
    summary["duration_ns"] = (duration.as_nanos() as u64).into();
    for (key, value) in &findings.summary {
        summary[key] = value.clone();
    }
    Ok(format!("{summary}\n").into_bytes())
}

/// A line of JSON Lines, with nothing in it that a terminal would act on.
pub fn json_line(row: Value) -> String {
    printable_json(&row.to_string()) + "\n"
}

pub fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(json_line).collect()
}

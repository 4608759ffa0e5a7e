//! The bytes of each kind of output.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use crate::args::Format;
use kflame_analysis::Findings;
use kflame_formats::{folded, pprof, svg};
use kflame_profile::text::printable_json;
use kflame_profile::{Accounting, Profile};
use kflame_views::web;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Default)]
pub struct Style {
    /// With this, a page has a time strip.
    pub history: Option<web::Run>,
    /// Folded text has source lines.
    pub lines: bool,
}

pub fn profile(profile: &Profile, format: Format, style: &Style) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match (format, &style.history) {
        (Format::Folded, _) if style.lines => folded::write_with_lines(profile, &mut bytes),
        (Format::Folded, _) => folded::write(profile, &mut bytes),
        (Format::Svg, _) => svg::write(profile, &mut bytes),
        (Format::Pprof, _) => pprof::write(profile, &mut bytes),
        (Format::Html, Some(history)) => history.write_page(&mut bytes),
        (Format::Html, None) => web::write_page(profile, &mut bytes),
    }?;
    Ok(bytes)
}

/// It borrows, since it is written at each redraw and may list every function of the kernel.
#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    accounting: &'a Accounting,
    duration_ns: u64,
    #[serde(flatten)]
    findings: &'a Map<String, Value>,
}

pub fn summary(
    accounting: &Accounting,
    duration: Duration,
    findings: &Findings,
) -> io::Result<Vec<u8>> {
    let mut accounting = Cow::Borrowed(findings.accounting.as_ref().unwrap_or(accounting));
    // A file need not say.
    if accounting.every == 0 {
        accounting.to_mut().every = 1;
    }
    let json = serde_json::to_string(&Summary {
        accounting: &accounting,
        duration_ns: duration.as_nanos() as u64,
        findings: &findings.summary,
    })?;
    Ok((printable_json(&json) + "\n").into())
}

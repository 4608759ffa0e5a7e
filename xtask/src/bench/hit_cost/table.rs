//! The results: printing them, and checking that they can be believed.

use std::fs;
use std::io::{self, Write};

use anyhow::{Result, ensure};

use super::Place;
use super::books::Books;
use super::tracer::Tracer;
use super::workload::Timing;
use crate::process::{self, Run};

/// The most that kflame may cost, as a share of bpftrace's cheapest hook at the same depth.
const TARGET: f64 = 0.25;

pub struct Row {
    pub tracer: Tracer,
    pub failure: Option<String>,
    timing: Timing,
    books: Books,
}

impl Row {
    pub fn new(tracer: Tracer) -> Self {
        Self {
            tracer,
            failure: None,
            timing: Timing::default(),
            books: Books::default(),
        }
    }

    pub fn add(&mut self, timing: Timing, books: Books) {
        self.timing.add(timing);
        self.books.counted += books.counted;
        self.books.lost += books.lost;
        self.books.remembered += books.remembered;
        self.books.backend = books.backend;
    }

    /// A tracer that drops hits looks cheaper than it is.
    fn counted_all(&self) -> bool {
        self.failure.is_none() && self.books.counted == self.timing.sent
    }
}

fn cheapest_peer(rows: &[Row], depth: u8) -> Option<f64> {
    rows.iter()
        .filter(|row| row.tracer.is_peer() && row.tracer.depth == depth && row.counted_all())
        .map(|row| row.timing.fastest())
        .reduce(f64::min)
}

/// Says what was measured, and where.
pub fn print_heading(out: &mut impl Write, title: &str, baseline: &Timing) -> Result<()> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let peer = process::command("bpftrace").arg("--version").read()?;
    writeln!(out, "\n{title}\nLinux {}, {}", release.trim(), peer.trim())?;
    let (fastest, mean) = (baseline.fastest(), baseline.mean());
    writeln!(
        out,
        "An untraced packet takes {fastest:.0} (mean {mean:.0}).\n"
    )?;
    Ok(())
}

pub fn print(place: Place, baseline: &Timing, rows: &[Row]) -> Result<()> {
    let mut out = io::stdout().lock();
    let title = match place {
        Place::Guest => "Guest instructions added to each hit of loopback_xmit",
        Place::Native => "Nanoseconds added to each hit of tp:net_dev_queue",
    };
    print_heading(&mut out, title, baseline)?;
    let (fastest, mean) = (baseline.fastest(), baseline.mean());
    writeln!(
        out,
        "{:<42} {:>8} {:>8} {:>6}  {:<7} hits",
        "", "fastest", "mean", "ratio", "target"
    )?;

    for row in rows {
        if let Some(failure) = &row.failure {
            let failure = failure.replace('\n', "\n    ");
            writeln!(out, "{:<42} did not run:\n    {failure}", row.tracer)?;
            continue;
        }
        let (added, added_mean) = (row.timing.fastest() - fastest, row.timing.mean() - mean);
        let ratio = cheapest_peer(rows, row.tracer.depth)
            .filter(|_| row.counted_all())
            .map(|peer| added / (peer - fastest));
        let verdict = match ratio.filter(|_| row.tracer.has_target()) {
            Some(..=TARGET) => "met",
            Some(_) => "MISSED",
            None => "",
        };
        let ratio = ratio.map_or("-".into(), |ratio| format!("{ratio:.3}"));
        writeln!(
            out,
            "{:<42} {added:>8.0} {added_mean:>8.0} {ratio:>6}  {verdict:<7} {}",
            row.tracer,
            hits(row)
        )?;
    }
    writeln!(
        out,
        "\nratio: `fastest` over that of bpftrace's cheapest hook at the same depth (target: {TARGET} or less)\n"
    )?;
    Ok(())
}

fn hits(row: &Row) -> String {
    let (books, sent) = (&row.books, row.timing.sent);
    let mut text = if row.counted_all() {
        format!("all {sent}")
    } else {
        format!("{} OF {sent}, {} lost", books.counted, books.lost)
    };
    if !row.tracer.is_peer() {
        let share = 100.0 * books.remembered as f64 / sent as f64;
        text += &format!(", {share:.1}% remembered, {}", books.backend);
    }
    text
}

/// Fails unless each ratio with a target stands on full counts, and no hit went unaccounted for.
pub fn check(rows: &[Row]) -> Result<()> {
    for row in rows.iter().filter(|row| !row.tracer.is_peer()) {
        let tracer = &row.tracer;
        ensure!(row.failure.is_none(), "`{tracer}` did not run");
        let excused = if tracer.has_target() {
            0
        } else {
            row.books.lost
        };
        ensure!(
            row.books.counted + excused == row.timing.sent,
            "`{tracer}` counted {} hits of {}",
            row.books.counted,
            row.timing.sent
        );
        ensure!(
            cheapest_peer(rows, tracer.depth).is_some(),
            "bpftrace counted every hit with none of its hooks, so there is nothing to compare with"
        );
    }
    Ok(())
}

//! `kflame locks`: who waits for locks, and who made them wait.

use std::process::ExitCode;

use kflame_analysis::{Locks, Subject, Table};
use kflame_capture::SpanKind;
use kflame_profile::Profile;

use super::spans;
use crate::args::RunArgs;

/// A task waits for one lock at a time, and an interrupt on it for another.
const MOST_WAITS: u32 = 1 << 17;

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help(super::ALSO_WRITE)))]
pub struct Args {
    /// After the table, draw each row's histogram of waits
    #[arg(long)]
    histogram: bool,

    /// Print one JSON object for each row, with its histogram
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    spans: spans::Args,
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (options, locks) = (
        args.spans.options(SpanKind::Waits, MOST_WAITS)?,
        Locks::default(),
    );
    let mut profile = Profile::new(locks.metrics());
    profile.title = "Waits for locks".into();
    let table = Table::new(args.json, args.histogram.then(|| "wait".into()));
    args.spans
        .record(&args.run, profile, locks, options, Some(table))
}

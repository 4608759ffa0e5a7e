//! `kflame leaks`: who allocated what has not been freed.

use std::process::ExitCode;

use kflame_analysis::{Leaks, Subject};
use kflame_capture::SpanKind;
use kflame_profile::{Orientation, Profile};

use super::spans;
use crate::args::{RunArgs, SpanArgs};

const MOST_OPEN: u32 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    open: SpanArgs,
    #[command(flatten)]
    spans: spans::Args,
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let most_open = args.open.max_open.unwrap_or(MOST_OPEN);
    let mut options = args.spans.options(SpanKind::Allocations, most_open)?;
    options.older_than = args.open.older_than;
    let mut profile = Profile::new(Leaks.metrics());
    (profile.title, profile.orientation) = ("Memory not freed".into(), Orientation::Callers);
    args.spans.record(&args.run, profile, Leaks, options, None)
}

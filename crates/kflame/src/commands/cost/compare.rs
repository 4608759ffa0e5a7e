//! `kflame cost --compare`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use kflame_analysis::{CompareOptions, Comparison};
use kflame_capture::{StackOptions, TimingOptions};
use kflame_kernel::Target;
use kflame_profile::Profile;

use crate::args::{
    AttachArgs, DEFAULT_HERTZ, OutputArgs, RunArgs, ScopeArgs, UnwindArgs, allowed_rate, units,
};
use crate::commands::find_sites;
use crate::exit;
use crate::run::{Extras, Recording};

/// The fields that have no help are defined by the table's.
#[derive(clap::Args)]
pub struct Args {
    /// Also sample, and mark functions whose sampled share of CPU time is not their exact one
    #[arg(long)]
    compare: bool,

    /// With --compare: samples a second on each CPU, on average
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = DEFAULT_HERTZ)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    frequency: u32,

    /// With --compare: keep the interval fixed, so that periodic work can fall in step with it
    #[arg(long)]
    no_jitter: bool,

    functions: Vec<Target>,
    #[arg(long)]
    json: bool,
    metric: Option<String>,
    #[arg(value_parser = units::interval)]
    interval: Duration,
    summary: Option<PathBuf>,
    vmlinux: Option<PathBuf>,
    #[command(flatten)]
    unwind: UnwindArgs,
    #[command(flatten)]
    attach: AttachArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

/// The error for a flag that only the exact side could follow.
pub fn refusal(flag: &str) -> Option<String> {
    let reason = match flag {
        "--where" | "--by" => "a sample does not know the values that a call began with",
        "--every" => "the exact side would be an estimate too",
        "--counters" | "--metric" => "a timer samples nothing but time on a CPU",
        "--through-work" => "a sample does not know who queued the work",
        "--follow-reload" => "both sides must see the same functions throughout",
        _ => return None,
    };
    Some(format!(
        "--compare cannot take {flag}: {reason}\n  \
         leave one of them out; --pid, --cgroup and --only-command narrow both sides alike"
    ))
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = TimingOptions {
        hooks: args.attach.options(args.scope.scope()),
        stacks: StackOptions {
            depth: 1,
            unwinder: args.unwind.unwinder(),
            ..StackOptions::default()
        },
        ..TimingOptions::default()
    };
    let other_metric = args.metric.as_ref().is_some_and(|it| it != "cpu");
    for (flag, is_given) in [
        ("--every", options.hooks.every > 1),
        ("--metric", other_metric),
    ] {
        if let Some(message) = refusal(flag).filter(|_| is_given) {
            return Err(exit::Kind::Usage.error(message));
        }
    }
    let output = OutputArgs {
        metric: args.metric.clone(),
        interval: args.interval,
        summary: args.summary.clone(),
        ..OutputArgs::default()
    };
    let comparing = CompareOptions {
        hertz: allowed_rate(args.frequency),
        jitter: !args.no_jitter,
        json: args.json,
    };
    let profile = Profile::new(options.metrics());
    let extras = Extras {
        table: true,
        only_text: true,
        ..Extras::default()
    };
    let recording = Recording::prepare(profile, &output, &args.run, args.scope.pid, extras)?;
    let (kernel, sites) = find_sites(&args.functions, &options.hooks)?;
    recording.record(
        |progress| Comparison::start(&kernel, &sites, &options, comparing, progress),
        Comparison::findings,
        || kernel.similar_sites(&sites),
    )
}

//! `kflame cost --drill`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use kflame_analysis::Drill;
use kflame_capture::{Counter, Scope, StackOptions, TimingOptions};
use kflame_kernel::{Site, Target};

use crate::args::{AttachArgs, MAX_DEPTH, RunArgs, UnwindArgs, distinct, units};
use crate::commands::find_sites;
use crate::run::{Lifetime, run_job};
use crate::{console, exit, output};

/// The fields that have no help are defined by the table's.
#[derive(clap::Args)]
pub struct Args {
    /// Descend from FUNCTION into the costliest callee by --metric, one --round at a time
    #[arg(long)]
    drill: bool,

    /// With --drill: the least time for which each step is measured
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::interval)]
    round: Duration,

    functions: Vec<Target>,
    #[arg(long)]
    json: bool,
    counters: Vec<Counter>,
    #[arg(long)]
    through_work: bool,
    metric: Option<String>,
    vmlinux: Option<PathBuf>,
    pid: Option<u32>,
    cgroup: Option<PathBuf>,
    #[command(flatten)]
    unwind: UnwindArgs,
    #[command(flatten)]
    attach: AttachArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = TimingOptions {
        hooks: args.attach.options(Scope {
            pid: args.pid,
            cgroup: args.cgroup.clone(),
            ..Scope::default()
        }),
        stacks: StackOptions {
            depth: usize::from(MAX_DEPTH),
            unwinder: args.unwind.unwinder(),
            through_work: args.through_work,
            ..StackOptions::default()
        },
        counters: distinct(&args.counters),
        ..TimingOptions::default()
    };
    let metric_index = output::metric_index(&options.metrics(), args.metric.as_deref())?;
    let lifetime = Lifetime::prepare(&args.run, args.pid)?;
    let (kernel, sites) = find_sites(&args.functions, &options.hooks)?;
    let [Site::Function(root)] = &sites[..] else {
        let names: Vec<_> = sites.iter().take(5).map(Site::to_string).collect();
        return Err(exit::Kind::Usage.error(format!(
            "--drill starts from one function, but was given: {}\n  \
             name one as `kflame list` prints it; `NAME#1` leaves out its clones",
            names.join(", ")
        )));
    };
    let mut drill = Drill {
        kernel: &kernel,
        options,
        metric_index,
        round: args.round,
        steps: Vec::new(),
    };
    let (ending, code) = run_job(lifetime, |clock| drill.descend(root.clone(), clock))?;
    if !drill.steps.is_empty() {
        output::print(&drill.text(args.json))?;
    }
    console::say(&ending?);
    Ok(code)
}

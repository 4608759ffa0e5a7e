//! `kflame cost` with neither `--drill` nor `--compare`: a table, and a profile.

use std::process::ExitCode;

use kflame_analysis::{Table, Timed};
use kflame_capture::TimingOptions;
use kflame_kernel::Target;
use kflame_profile::Profile;

use crate::args::{HookArgs, OutputArgs, RunArgs, ScopeArgs, StackArgs, TimingArgs};
use crate::commands::{ALSO_WRITE, find_sites, title};
use crate::exit;
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help(ALSO_WRITE)))]
pub struct Args {
    /// A function, a glob (`tpm2_*`), or `module:function`
    #[arg(value_name = "FUNCTION", required = true)]
    functions: Vec<Target>,

    /// After the table, draw each row's histogram of --metric
    #[arg(long)]
    histogram: bool,

    /// Print one JSON object for each row, with its histogram
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    timing: TimingArgs,
    #[command(flatten)]
    stack: StackArgs<127>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    hooks: HookArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let hooks = args.hooks.options(&args.scope)?;
    let mut options = args.timing.options(hooks, &args.stack)?;
    options.histograms = true;
    let table = args.table(&options)?;
    let mut profile = Profile::new(options.metrics());
    profile.title = title("Cost of", &args.functions, &options.hooks);
    let extras = Extras {
        table: true,
        only_text: args.json,
        timeline: args.timing.slow.timeline.as_deref(),
        ..Extras::default()
    };
    let mut recording =
        Recording::prepare(profile, &args.output, &args.run, args.scope.pid, extras)?;
    if !recording.shows_stacks() {
        // Unwinding is most of what a measured call costs.
        options.stacks.depth = 1;
        options.stacks.user = false;
        options.stacks.wakers = false;
    }

    let (kernel, sites) = find_sites(&args.functions, &options.hooks)?;
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
    recording.record(
        |progress| Timed::start(&kernel, &sites, &options, Some(table), progress),
        Timed::findings,
        || kernel.similar_sites(&sites),
    )
}

impl Args {
    fn table(&self, options: &TimingOptions) -> anyhow::Result<Table> {
        if self.json {
            return Ok(Table::Json);
        } else if !self.histogram {
            return Ok(Table::Text { histogram: None });
        }
        let mut measures = vec!["wall".to_owned()];
        measures.extend(options.counters.iter().map(ToString::to_string));
        let metric = self.output.metric.as_ref().unwrap_or(&measures[0]);
        if !measures.contains(metric) {
            return Err(exit::Kind::Usage.error(format!(
                "there is no histogram of `{metric}`\n  this run has one of: {}\n  \
                 --counters adds more; `task-clock` is each call's time on a CPU",
                measures.join(", ")
            )));
        }
        Ok(Table::Text {
            histogram: Some(metric.clone()),
        })
    }
}

//! `kflame cost`: what one call costs, in time and counters.

use std::process::ExitCode;
use std::time::Duration;

use kflame_capture::TimingOptions;
use kflame_kernel::{Site, Target};
use kflame_profile::Profile;

use crate::args::{
    DEFAULT_HERTZ, HookArgs, Orient, OutputArgs, RunArgs, ScopeArgs, StackArgs, TimingArgs,
    allowed_rate, units,
};
use crate::inlines::Innermost;
use crate::run::{Extras, Lifetime, Recording, run_job};
use crate::timed::{CompareOptions, Comparison, Drill, Table, Timed};
use crate::{console, exit, output};

// A mode's own flags repeat its conflicts, since clap waives `requires` wherever one of them is met.
#[rustfmt::skip]
const NOT_WITH_DRILL: [&str; 19] = [
    "histogram", "by", "filter", "timeline", "slower_than", "output", "format", "orient", "serve",
    "summary", "only_command", "depth", "offsets", "user", "follow_reload", "inlines", "interval",
    "frequency", "no_jitter",
];
#[rustfmt::skip]
const NOT_WITH_COMPARE: [&str; 13] = [
    "drill", "histogram", "timeline", "slower_than", "output", "format", "orient", "depth",
    "offsets", "user", "serve", "inlines", "round",
];

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help(
    "Also write a .svg, .html, .pb.gz (pprof) or .folded file, or `-` for folded text; repeatable"
)))]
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

    /// Descend from FUNCTION into the costliest callee by --metric, one --round at a time
    #[arg(long, conflicts_with_all = NOT_WITH_DRILL)]
    drill: bool,

    /// With --drill: the least time for which each step is measured
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::interval)]
    #[arg(requires = "drill", conflicts_with_all = NOT_WITH_DRILL)]
    round: Duration,

    /// Also sample, and mark functions whose sampled share of CPU time is not their exact one
    #[arg(long, conflicts_with_all = NOT_WITH_COMPARE)]
    compare: bool,

    /// With --compare: samples a second on each CPU, on average
    #[arg(
        short = 'F',
        long,
        value_name = "HZ",
        default_value_t = DEFAULT_HERTZ,
        requires = "compare",
        conflicts_with_all = NOT_WITH_COMPARE
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    frequency: u32,

    /// With --compare: keep the interval fixed, so that periodic work can fall in step with it
    #[arg(long, requires = "compare", conflicts_with_all = NOT_WITH_COMPARE)]
    no_jitter: bool,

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
    options.hooks.offers_follow_reload = !args.drill && !args.compare;
    if args.drill {
        return drill(args, options);
    } else if args.compare {
        return compare(args, options);
    }
    options.histograms = true;
    let table = args.table(&options)?;
    let mut profile = Profile::new(options.metrics());
    profile.title = super::title("Cost of", &args.functions, &options.hooks);
    let mut recording = Recording::prepare_with(
        profile,
        &args.output,
        Orient::Callees,
        &args.run,
        args.scope.pid,
        Extras {
            table: true,
            only_text: args.json,
            timeline: args.timing.timeline.as_deref(),
        },
    )?;
    if !recording.shows_stacks() {
        // Unwinding is most of what a measured call costs.
        options.depth = 1;
        options.user = false;
    }

    let (kernel, sites) = super::find_sites(&args.functions, &options.hooks)?;
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.offsets)?;
    recording.record(
        |progress| Timed::start(&kernel, &sites, &options, Some(table), progress),
        || kernel.similar_sites(&sites),
    )
}

fn drill(args: &Args, options: TimingOptions) -> anyhow::Result<ExitCode> {
    let metric_index = output::metric_index(&options.metrics(), args.output.metric.as_deref())?;
    let lifetime = Lifetime::prepare(&args.run, args.scope.pid)?;
    let (kernel, sites) = super::find_sites(&args.functions, &options.hooks)?;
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
        slice: args.round,
        steps: Vec::new(),
    };
    let (ending, code) = run_job(lifetime, |clock| drill.descend(root.clone(), clock))?;
    if !drill.steps.is_empty() {
        output::print(&drill.text(args.json))?;
    }
    console::say(&ending?);
    Ok(code)
}

fn compare(args: &Args, mut options: TimingOptions) -> anyhow::Result<ExitCode> {
    if let Some((flag, reason)) = args.obstacle_to_comparing(&options) {
        return Err(exit::Kind::Usage.error(format!(
            "--compare cannot take {flag}: {reason}\n  \
             leave one of them out; --pid, --cgroup and --only-command narrow both sides alike"
        )));
    }
    options.depth = 1;
    let comparing = CompareOptions {
        hertz: allowed_rate(args.frequency),
        jitter: !args.no_jitter,
        json: args.json,
    };
    let recording = Recording::prepare_with(
        Profile::new(options.metrics()),
        &args.output,
        Orient::Callees,
        &args.run,
        args.scope.pid,
        Extras {
            table: true,
            only_text: true,
            ..Extras::default()
        },
    )?;
    let (kernel, sites) = super::find_sites(&args.functions, &options.hooks)?;
    recording.record(
        |progress| Comparison::start(&kernel, &sites, &options, comparing, progress),
        || kernel.similar_sites(&sites),
    )
}

impl Args {
    /// A flag that only the exact side could follow, and why.
    fn obstacle_to_comparing(&self, options: &TimingOptions) -> Option<(&str, &str)> {
        let (hooks, metric) = (&options.hooks, self.output.metric.as_deref());
        let no_arguments = "a sample does not know the values that a call began with";
        let only_time = "a timer samples nothing but time on a CPU";
        Some(if hooks.filter.is_some() {
            ("--where", no_arguments)
        } else if options.by.is_some() {
            ("--by", no_arguments)
        } else if hooks.every > 1 {
            ("--every", "the exact side would be an estimate too")
        } else if !options.counters.is_empty() {
            ("--counters", only_time)
        } else if metric.is_some_and(|it| it != "cpu") {
            ("--metric", only_time)
        } else if options.through_work {
            (
                "--through-work",
                "a sample does not know who queued the work",
            )
        } else if hooks.follow_reload {
            (
                "--follow-reload",
                "both sides must see the same functions throughout",
            )
        } else {
            return None;
        })
    }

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

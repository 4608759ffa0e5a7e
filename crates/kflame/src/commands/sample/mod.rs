//! `kflame sample`: what the CPUs run.

mod beneath;
mod ranking;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use kflame_analysis::Findings;
use kflame_capture::{Pace, SampleOptions, Sampler, Session, StackOptions};
use kflame_kernel::Target;
use kflame_profile::text::{counted, grouped};
use kflame_profile::{Metric, Profile};

use crate::args::{
    DEFAULT_HERTZ, DriverArgs, OutputArgs, RunArgs, ScopeArgs, StackArgs, allowed_rate,
};
use crate::exit;
use crate::inlines::{Expander, Innermost, Wish};
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
pub struct Args {
    /// Samples a second on each CPU, on average [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "period")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    frequency: Option<u32>,

    /// Sample by this counter, such as cycles or page-faults, in place of the timer
    #[arg(long, value_name = "NAME", default_value = "cpu-clock")]
    event: String,

    /// Sample one in N of a counter's events [default: 1, or 1000003 for hardware]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    period: Option<u32>,

    /// Keep the interval fixed, so that periodic work can fall in step with it
    #[arg(long)]
    no_jitter: bool,

    /// Keep only samples in or beneath this function or glob; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    under: Vec<Target>,

    /// Keep only samples in or beneath this driver's functions
    #[arg(long, value_name = "NAME")]
    driver: Option<String>,

    /// Print a table that ranks instructions, in place of folded text
    #[arg(long)]
    ips: bool,

    /// Print that table as one JSON object to a line
    #[arg(long, requires = "ips")]
    json: bool,

    /// Also draw the user stack, which needs code built with frame pointers
    #[arg(long, help_heading = "Stacks")]
    user: bool,

    #[command(flatten)]
    stack: StackArgs<127>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    discovery: DriverArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.discovery.any() && args.driver.is_none() {
        return Err(exit::Kind::Usage
            .error("--include and --exclude choose a driver's functions\n  add --driver NAME"));
    }
    let pace = args.pace()?;
    let mut profile = Profile::new(vec![Metric::count("samples")]);
    profile.title = format!("Samples of {pace}");
    if let Some(place) = args.place() {
        profile.title += &format!(", beneath {place}");
    }
    let extras = Extras {
        table: args.ips,
        only_text: args.ips,
        ..Extras::default()
    };
    let (output, pid) = (&args.output, args.scope.pid);
    let mut recording = Recording::prepare(profile, output, &args.run, pid, extras)?;

    let kernel = super::traceable_kernel()?;
    let mut options = SampleOptions {
        pace,
        jitter: !args.no_jitter,
        scope: args.scope.scope(),
        stacks: StackOptions {
            user: args.user,
            ..args.stack.options()
        },
        beneath: Vec::new(),
    };
    if !args.under.is_empty() {
        options
            .beneath
            .push(beneath::functions(&kernel, &args.under)?);
    }
    if let Some(name) = &args.driver {
        let driver = kernel.driver(name, &args.discovery.options(output.vmlinux.as_deref()))?;
        recording.mark_driver(&driver);
        options.beneath.push(beneath::driver(&kernel, &driver)?);
    }
    recording.add_inlines(&kernel, Innermost::Sampled, &mut options.stacks.offsets)?;
    // JSON only gains a field, but a script may be reading the columns of the table.
    let wish = Wish::new(output, !args.json && !io::stdout().is_terminal());
    let lines = (args.ips).then(|| wish.for_running(&kernel, Innermost::Sampled, true));
    let lines = lines.transpose()?.flatten();
    recording.record(
        |progress| Ok(Sampler::start(&kernel, &options, progress)?),
        |sampler, profile| args.findings(sampler, profile, lines),
        Vec::new,
    )
}

impl Args {
    fn pace(&self) -> anyhow::Result<Pace> {
        let usage = |text: String| exit::Kind::Usage.error(text);
        let event = &self.event;
        if matches!(event.as_str(), "cpu-clock" | "task-clock") {
            if self.period.is_some() {
                return Err(usage(format!(
                    "--period is for counters, and `{event}` is a timer\n  set its rate with -F HZ"
                )));
            }
            let hertz = allowed_rate(self.frequency.unwrap_or(DEFAULT_HERTZ));
            return Ok(Pace::Timer { hertz });
        }
        let unknown = |error| usage(format!("cannot sample by `{event}`: {error}"));
        let counter = event.parse().map_err(unknown)?;
        if self.frequency.is_some() {
            return Err(usage(format!(
                "-F is for the timer: at a set rate, samples would stand for unequal numbers of `{event}`\n  \
                 take one in N of them with --period N"
            )));
        }
        Ok(Pace::by_counter(counter, self.period))
    }

    /// What samples must lie beneath, in words.
    fn place(&self) -> Option<String> {
        let under: Vec<_> = self.under.iter().map(Target::to_string).collect();
        let under = (!under.is_empty()).then(|| under.join(" or "));
        let driver = self.driver.as_ref().map(|name| format!("driver {name}"));
        let parts: Vec<_> = under.into_iter().chain(driver).collect();
        (!parts.is_empty()).then(|| parts.join(" and "))
    }

    fn findings(
        &self,
        sampler: &Session<Sampler>,
        profile: &Profile,
        lines: Option<Expander>,
    ) -> Findings {
        let mut findings = Findings::default();
        if self.ips {
            findings.table = ranking::render(sampler.instructions(), lines, self.json);
        }
        if let Some(place) = self.place() {
            let accounting = &profile.accounting;
            findings.lines.push(format!(
                "left out {} of {}, which were not beneath {place}",
                grouped(accounting.left_out),
                counted(accounting.left_out + accounting.hits, "sample")
            ));
        }
        findings
    }
}

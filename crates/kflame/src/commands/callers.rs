//! `kflame callers`: who reaches a function or tracepoint, and how often.

use std::process::ExitCode;

use kflame_analysis::Findings;
use kflame_capture::{Callers, CallersOptions, Transport};
use kflame_kernel::Target;
use kflame_profile::{Metric, Orientation, Profile};

use crate::args::{
    HookArgs, OutputArgs, RunArgs, ScopeArgs, SplitArgs, StackArgs, WeightArgs, units,
};
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
pub struct Args {
    /// A function, a glob (`tpm2_*`), `module:function`, `function+0x1c`, `file.c:120`, or a
    /// tracepoint (`tp:net:netif_rx`)
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<Target>,

    #[command(flatten)]
    split: SplitArgs,
    #[command(flatten)]
    weight: WeightArgs,
    #[command(flatten)]
    stack: StackArgs<32>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    hooks: HookArgs,
    #[command(flatten)]
    tuning: TuningArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tuning")]
struct TuningArgs {
    /// Count stacks in the kernel, or send each hit as rows of names
    #[arg(long, value_enum, default_value_t = TransportChoice::Auto)]
    transport: TransportChoice,

    /// The size of the ring buffer (64K, 8M), rounded up to a power of two
    #[arg(long, value_name = "BYTES", value_parser = units::ring_size)]
    ring_size: Option<u32>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum TransportChoice {
    Auto,
    Counts,
    Rows,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut options = args.options()?;
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    if let Some(unit) = args.weight.unit() {
        profile.shown_metric = profile.add_metric(Metric::new("weight", unit));
    }
    profile.title = super::title("Callers of", &args.targets, &options.hooks);
    profile.orientation = Orientation::Callers;
    let (pid, extras) = (args.scope.pid, Extras::default());
    let mut recording = Recording::prepare(profile, &args.output, &args.run, pid, extras)?;

    let (kernel, sites) = super::find_places(
        &args.targets,
        &options.hooks,
        args.output.vmlinux.as_deref(),
    )?;
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
    recording.record(
        |progress| Ok(Callers::start(&kernel, &sites, &options, progress)?),
        |_, _| Findings::default(),
        || kernel.similar_sites(&sites),
    )
}

impl Args {
    fn options(&self) -> anyhow::Result<CallersOptions> {
        let (by, stacks) = self.split.options(self.stack.options())?;
        Ok(CallersOptions {
            hooks: self.hooks.options(&self.scope)?,
            by,
            weight: self.weight.expression()?,
            stacks,
            transport: match self.tuning.transport {
                TransportChoice::Auto => None,
                TransportChoice::Counts => Some(Transport::Counts),
                TransportChoice::Rows => Some(Transport::Rows),
            },
            ring_bytes: self.tuning.ring_size,
        })
    }
}

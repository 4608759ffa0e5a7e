//! `kflame callers`: who reaches a function or tracepoint, and how often.

use std::process::ExitCode;

use kflame_analysis::Findings;
use kflame_capture::{Callers, CallersOptions, StackOptions, Transport};
use kflame_kernel::Target;
use kflame_profile::{Metric, Orientation, Profile};

use crate::args::{self, HookArgs, OutputArgs, RunArgs, ScopeArgs, StackArgs, units};
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
pub struct Args {
    /// A function, a glob (`tpm2_*`), `module:function`, or a tracepoint (`tp:net:netif_rx`)
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<Target>,

    /// Split the profile by a value, such as '$comm' or 'skb->protocol'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    by: Option<String>,

    /// Draw work that runs in a kworker under the stack and task that queued it
    #[arg(long)]
    through_work: bool,

    /// Also draw the user stack, which needs code built with frame pointers
    #[arg(long, help_heading = "Stacks")]
    user: bool,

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
    profile.title = super::title("Callers of", &args.targets, &options.hooks);
    profile.orientation = Orientation::Callers;
    let (pid, extras) = (args.scope.pid, Extras::default());
    let mut recording = Recording::prepare(profile, &args.output, &args.run, pid, extras)?;

    let (kernel, sites) = super::find_sites(&args.targets, &options.hooks)?;
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
    recording.record(
        |progress| Ok(Callers::start(&kernel, &sites, &options, progress)?),
        |_, _| Findings::default(),
        || kernel.similar_sites(&sites),
    )
}

impl Args {
    fn options(&self) -> anyhow::Result<CallersOptions> {
        Ok(CallersOptions {
            hooks: self.hooks.options(&self.scope)?,
            by: self.by.as_deref().map(args::expression).transpose()?,
            stacks: StackOptions {
                through_work: self.through_work,
                user: self.user,
                ..self.stack.options()
            },
            transport: match self.tuning.transport {
                TransportChoice::Auto => None,
                TransportChoice::Counts => Some(Transport::Counts),
                TransportChoice::Rows => Some(Transport::Rows),
            },
            ring_bytes: self.tuning.ring_size,
        })
    }
}

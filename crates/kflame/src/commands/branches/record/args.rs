//! What to record, and when to keep it.

use std::path::PathBuf;
use std::time::Duration;

use kflame_branch::CpuList;
use kflame_branch::record::{Request, Source};
use kflame_capture::{HookOptions, Scope};
use kflame_kernel::Target;

use crate::args::{DEFAULT_HERTZ, RunArgs, expression, units};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What records the branches
    #[arg(long, value_enum, default_value_t = Source::Auto)]
    pub(super) source: Source,

    /// The perf.data to write; a folder, where it holds the kernel's code too
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: PathBuf,

    /// Record every task, and not COMMAND alone [default without COMMAND]
    #[arg(long)]
    all: bool,

    /// Record every task, but only on these CPUs (3, 0-3,8)
    #[arg(long, value_name = "LIST")]
    pub(super) cpu: Option<CpuList>,

    /// Leave out user space
    #[arg(long)]
    pub(super) kernel_only: bool,

    /// Leave out the kernel [default without root]
    #[arg(long, conflicts_with = "kernel_only")]
    pub(super) user_only: bool,

    /// The size of each CPU's buffer (64K, 8M), rounded up to a power of two
    #[arg(long, value_name = "BYTES", value_parser = units::ring_size)]
    pub(super) buffer: Option<u32>,

    /// For the sources that sample: samples a second on each CPU [default: 999]
    #[arg(short = 'F', long, value_name = "HZ")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(super) frequency: Option<u32>,

    /// Keep overwriting the buffer, and save it when this function or tracepoint is hit; repeatable
    #[arg(long, value_name = "TARGET", help_heading = "Snapshot")]
    pub(super) snapshot_on: Vec<Target>,

    /// Fire only on a hit for which this C-like expression is true, such as '$retval < 0'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[arg(requires = "snapshot_on", help_heading = "Snapshot")]
    filter: Option<String>,

    /// Fire only when a call returns that took longer than this (200us, 5ms)
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    #[arg(requires = "snapshot_on", help_heading = "Snapshot")]
    pub(super) slower_than: Option<Duration>,

    /// Attach even if that would take minutes
    #[arg(long, requires = "snapshot_on", help_heading = "Snapshot")]
    force: bool,

    #[command(flatten)]
    pub run: RunArgs,
}

impl Args {
    pub(super) fn follows_command(&self) -> bool {
        self.run.has_command() && !self.all && self.cpu.is_none()
    }

    pub(super) fn request(&self) -> Request {
        Request {
            source: self.source,
            follows_command: self.follows_command(),
            cpu: self.cpu.clone(),
            kernel_only: self.kernel_only,
            user_only: self.user_only,
            buffer: self.buffer,
            hertz: self.frequency.unwrap_or(DEFAULT_HERTZ),
            has_frequency: self.frequency.is_some(),
            is_snapshot: !self.snapshot_on.is_empty(),
        }
    }

    pub(super) fn hook_options(&self) -> anyhow::Result<HookOptions> {
        Ok(HookOptions {
            filter: self.filter.as_deref().map(expression).transpose()?,
            force: self.force,
            every: 1,
            scope: Scope {
                // A hit in another task would not be in the trace.
                only_command: self.follows_command(),
                execs_before_command: 1,
                ..Scope::default()
            },
            ..HookOptions::default()
        })
    }
}

use std::path::PathBuf;
use std::time::Duration;

use kflame_capture::{Counter, HookOptions, StackOptions, TimingOptions};

use super::{StackArgs, expression, units};

/// What is measured between a call's entry and its exit.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Measuring")]
pub struct TimingArgs {
    /// Also read these: cycles, instructions, cache-misses, branch-misses, rNNNN, page-faults,
    /// context-switches, task-clock
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    counters: Vec<Counter>,

    /// Split the result by a value at the outermost hooked call, such as '$comm'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    by: Option<String>,

    /// Draw work that runs in a kworker under the stack and task that queued it
    #[arg(long)]
    through_work: bool,

    /// Also draw the user stack, which needs code built with frame pointers
    #[arg(long, help_heading = "Stacks")]
    user: bool,

    /// Keep the whole timeline of each call that takes longer than this (200us, 5ms)
    #[arg(long, value_name = "TIME", value_parser = units::duration, requires = "timeline")]
    slower_than: Option<Duration>,

    /// Write the slow calls as a trace-event file, which Perfetto opens
    #[arg(long, value_name = "FILE", requires = "slower_than")]
    pub timeline: Option<PathBuf>,
}

impl TimingArgs {
    pub fn options(
        &self,
        hooks: HookOptions,
        stack: &StackArgs<127>,
    ) -> anyhow::Result<TimingOptions> {
        Ok(TimingOptions {
            hooks,
            stacks: StackOptions {
                through_work: self.through_work,
                user: self.user,
                ..stack.options()
            },
            counters: distinct(&self.counters),
            by: self.by.as_deref().map(expression).transpose()?,
            slower_than: self.slower_than,
            ..TimingOptions::default()
        })
    }
}

pub fn distinct(counters: &[Counter]) -> Vec<Counter> {
    let firsts = counters
        .iter()
        .enumerate()
        .filter(|(at, it)| !counters[..*at].contains(it));
    firsts.map(|(_, it)| it.clone()).collect()
}

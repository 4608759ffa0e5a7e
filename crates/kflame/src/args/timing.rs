use std::path::PathBuf;
use std::time::Duration;

use kflame_capture::{Counter, HookOptions, StackOptions, TimingOptions};

use super::{SplitArgs, StackArgs, units};

/// What is measured between a call's entry and its exit.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Measuring")]
pub struct TimingArgs {
    /// Also read these: cycles, instructions, cache-misses, branch-misses, rNNNN, page-faults,
    /// context-switches, task-clock
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    counters: Vec<Counter>,

    #[command(flatten)]
    split: SplitArgs,

    /// Continue each sleep with the task and the stack that ended it
    #[arg(long)]
    wakers: bool,

    #[command(flatten)]
    pub slow: TimelineArgs,
}

#[derive(clap::Args, Debug)]
pub struct TimelineArgs {
    /// Keep the whole timeline of each call that takes longer than this (200us, 5ms)
    #[arg(long, value_name = "TIME", value_parser = units::duration, requires = "timeline")]
    pub slower_than: Option<Duration>,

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
        let (by, stacks) = self.split.options(stack.options())?;
        Ok(TimingOptions {
            hooks,
            stacks: StackOptions {
                wakers: self.wakers,
                ..stacks
            },
            counters: distinct(&self.counters),
            by,
            slower_than: self.slow.slower_than,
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

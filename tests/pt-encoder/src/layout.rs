//! The ways in which an execution can be laid out in a perf.data.

use std::io;
use std::path::Path;

use crate::decoded::Decoded;
use crate::execution::Execution;
use crate::schedule::Scheduler;
use crate::tracer::{Settings, Step};

#[derive(Clone)]
pub struct Layout {
    /// With none, each thread has a buffer of its own.
    pub cpus: Option<u32>,
    /// The most steps that a thread takes before it is interrupted, and perhaps moved.
    pub longest_slice: usize,
    /// How much trace perf copies at a time.
    pub buffer_bytes: usize,
    pub settings: Settings,
    pub overflow: Option<Overflow>,
    pub sampling: Option<Sampling>,
    pub seed: u64,
}

#[derive(Clone, Copy)]
pub struct Overflow {
    /// It starts at the first chance after this many instructions.
    pub after: u64,
    pub steps: usize,
}

/// A sample is taken in each system call, and whenever a slice ends in user code.
#[derive(Clone)]
pub struct Sampling {
    /// That of each system call, innermost first.
    pub kernel_stack: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub tid: u32,
    /// How many instructions the thread had run.
    pub after: usize,
    pub is_in_kernel: bool,
}

/// What a file truly holds.
#[derive(Default)]
pub struct Encoded {
    pub truth: Decoded,
    pub samples: Vec<Sample>,
    pub migrations: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            cpus: None,
            longest_slice: 5000,
            buffer_bytes: 4096,
            settings: Settings::default(),
            overflow: None,
            sampling: None,
            seed: 1,
        }
    }
}

pub fn encode(execution: &Execution, layout: &Layout, path: &Path) -> io::Result<Encoded> {
    let mut encoded = Encoded::default();
    let mut scheduler = Scheduler::new(layout, path, Some(&mut encoded))?;
    for phase in &execution.phases {
        scheduler.begin(phase)?;
        scheduler.play(phase.steps.iter().map(|it| (*it.0, &it.1[..])).collect())?;
    }
    scheduler.finish()?;
    Ok(encoded)
}

/// Encodes a program of one thread, which ends in a loop with one system call in each round. Its
/// last round is repeated until there are at least this many instructions. Returns how many.
pub fn encode_repeated(
    execution: &Execution,
    layout: &Layout,
    at_least: u64,
    path: &Path,
) -> io::Result<u64> {
    let mut scheduler = Scheduler::new(layout, path, None)?;
    for (index, phase) in execution.phases.iter().enumerate() {
        scheduler.begin(phase)?;
        for (&task, steps) in &phase.steps {
            let mut rest = &steps[..];
            if index + 1 == execution.phases.len() {
                let is_call = |&at: &usize| matches!(steps[at], Step::Ran { to: None, .. });
                let calls: Vec<usize> = (0..steps.len()).filter(is_call).collect();
                let round = (calls.windows(2)).rfind(|pair| steps[pair[0]] == steps[pair[1]]);
                let round = round.ok_or_else(|| io::Error::other("the program has no rounds"))?;
                scheduler.play(vec![(task, &steps[..round[1]])])?;
                while scheduler.instructions < at_least {
                    scheduler.play(vec![(task, &steps[round[0]..round[1]])])?;
                }
                rest = &steps[round[1]..];
            }
            scheduler.play(vec![(task, rest)])?;
        }
    }
    let instructions = scheduler.instructions;
    scheduler.finish().map(|()| instructions)
}

//! Writes an execution as a perf.data.

use std::io;
use std::path::Path;

use crate::execution::Execution;
use crate::layout::{Encoded, Layout};
use crate::schedule::Scheduler;
use crate::tracer::Step;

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

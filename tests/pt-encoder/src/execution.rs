//! Every instruction that a command's threads ran.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use kflame_branch::flow::{Event, Exit, Kind, Space};

use crate::decoded::Flow;
use crate::side_band::{self, SideBand};
use crate::tracer::Step;

pub struct Execution {
    pub phases: Vec<Phase>,
}

/// What ran between one change of tasks or mappings and the next.
#[derive(Default)]
pub struct Phase {
    pub(crate) changes: Vec<SideBand>,
    /// By pid and tid.
    pub steps: BTreeMap<(u32, u32), Vec<Step>>,
}

impl Execution {
    /// From a recording of `kflame branches record --source step`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut records = side_band::read(path)?.into_iter().peekable();
        let (mut flow, events) = Flow::read(path)?;
        let (mut task, mut space) = ((0, 0), Space::default());
        let (mut phases, mut phase) = (Vec::new(), Phase::default());
        for event in events {
            match event {
                Event::Task(new) => task = (new.pid, new.tid),
                Event::Space(new) => space = new,
                Event::Time(time) => {
                    while let Some(record) = records.next_if(|it| it.stamp.time <= time) {
                        if !phase.steps.is_empty() {
                            phases.push(std::mem::take(&mut phase));
                        }
                        phase.changes.push(record);
                    }
                }
                Event::Run { .. } => {
                    let run = flow.instructions(space, event)?.into_iter();
                    let steps = run.map(|(ip, instruction)| Step::Ran {
                        ip,
                        instruction,
                        to: Some(ip + u64::from(instruction.length))
                            .filter(|_| instruction.branch != Some(Kind::SystemCall)),
                    });
                    phase.steps.entry(task).or_default().extend(steps);
                }
                Event::Branch { exit, to } => {
                    end(phase.steps.entry(task).or_default(), exit, Some(to))
                }
                Event::Leave(exit) => end(phase.steps.entry(task).or_default(), exit, None),
                Event::Enter { .. } => {}
                Event::Gap(gap) => bail!("the recording has a gap: {gap:x?}"),
            }
        }
        phases.push(phase);
        Ok(Self { phases })
    }
}

fn end(steps: &mut Vec<Step>, exit: Exit, target: Option<u64>) {
    match steps.last_mut() {
        Some(Step::Ran { to, .. }) if exit.kind != Kind::Interrupt => *to = to.and(target),
        _ => steps.push(Step::Interrupt {
            ip: exit.from,
            to: None,
        }),
    }
}

//! Which task each line belongs to.
//!
//! Without `funcgraph-proc`, the kernel names tasks only where a CPU's line is of another task
//! than its last. So a CPU's first task is named only when it is left, if ever, and by then it may
//! have gone on elsewhere. Lines are therefore followed some way behind the reader, and a task
//! that still has no name is known by the depth at which it goes on.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Calls, Stack, Step};
use crate::{ReadError, limits};

/// How many lines are read ahead.
const LOOKAHEAD: usize = 1 << 15;
/// With more tasks than this inside calls, every CPU has long had its first switch.
const MOST_CANDIDATES: usize = 256;

pub enum Event {
    Step(Option<u64>, Step),
    Switch { from: u64, to: u64 },
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Pid(u64),
    /// Each CPU has an idle task, and all of them have pid 0.
    IdleOn(u64),
    FirstOn(u64),
}

impl Task {
    fn new(pid: u64, cpu: u64) -> Self {
        match pid {
            0 => Self::IdleOn(cpu),
            _ => Self::Pid(pid),
        }
    }

    fn may_be(self, other: Self) -> bool {
        use Task::{FirstOn, Pid};
        matches!(
            (self, other),
            (FirstOn(_), FirstOn(_) | Pid(_)) | (Pid(_), FirstOn(_))
        )
    }
}

#[derive(Default)]
pub struct Tasks {
    pub calls: Calls,
    ahead: VecDeque<(u64, Event)>,
    /// The task that each CPU's first switch leaves.
    first_tasks: FxHashMap<u64, Task>,
    running: FxHashMap<u64, Task>,
    /// Only of tasks that are inside a call.
    stacks: FxHashMap<Task, Stack>,
    /// The CPUs whose task is inside calls that the log lacks.
    cut: FxHashSet<u64>,
}

impl Tasks {
    pub fn add(&mut self, cpu: u64, event: Event) -> Result<(), ReadError> {
        limits::CPUS.check(usize::try_from(cpu).unwrap_or(usize::MAX))?;
        if let Event::Switch { from, .. } = event {
            self.first_tasks.entry(cpu).or_insert(Task::new(from, cpu));
        }
        if self.ahead.len() == LOOKAHEAD {
            self.follow_next()?;
        }
        self.ahead.push_back((cpu, event));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Calls, ReadError> {
        while !self.ahead.is_empty() {
            self.follow_next()?;
        }
        for mut stack in self.stacks.into_values() {
            self.calls.abandon(&mut stack, 0);
        }
        Ok(self.calls)
    }

    fn follow_next(&mut self) -> Result<(), ReadError> {
        let Some((cpu, event)) = self.ahead.pop_front() else {
            return Ok(());
        };
        let task = self.task_on(cpu);
        match event {
            Event::Step(pid, step) => {
                let task = pid.map_or(task, |pid| Task::new(pid, cpu));
                self.running.insert(cpu, task);
                self.step(cpu, task, step)?;
            }
            Event::Switch { to, .. } => {
                self.running.insert(cpu, Task::new(to, cpu));
                self.cut.remove(&cpu);
            }
            Event::Lost => self.lose(cpu),
        }
        Ok(())
    }

    fn task_on(&mut self, cpu: u64) -> Task {
        let task = self.running.entry(cpu).or_insert(Task::FirstOn(cpu));
        if let (Task::FirstOn(_), Some(&named)) = (*task, self.first_tasks.get(&cpu)) {
            let stack = self.stacks.remove(&std::mem::replace(task, named));
            if let Some(mut older) = stack.and_then(|it| self.stacks.insert(named, it)) {
                self.calls.abandon(&mut older, 0);
            }
        }
        *task
    }

    fn step(&mut self, cpu: u64, task: Task, step: Step) -> Result<(), ReadError> {
        let mut stack = self.stacks.remove(&task).unwrap_or_default();
        if stack.is_empty() && !self.cut.contains(&cpu) {
            stack = self.take_migrated(task, &step).unwrap_or_default();
        }
        if stack.is_empty() {
            match step.depth {
                0 => self.cut.remove(&cpu),
                _ => self.cut.insert(cpu),
            };
        }
        self.calls.step(&mut stack, step)?;
        if !stack.is_empty() {
            self.stacks.insert(task, stack);
        }
        Ok(())
    }

    /// The stack that `task` left under another name, if only one can go on with `step`.
    fn take_migrated(&mut self, task: Task, step: &Step) -> Option<Stack> {
        if self.stacks.len() > MOST_CANDIDATES {
            return None;
        }
        // Going through a map takes as long as its capacity.
        self.stacks.shrink_to(2 * MOST_CANDIDATES);
        let fits = |it: &(&Task, &Stack)| task.may_be(*it.0) && it.1.goes_on_with(step);
        let mut candidates = self.stacks.iter().filter(fits);
        match (candidates.next(), candidates.next()) {
            (Some((&other, _)), None) => self.stacks.remove(&other),
            _ => None,
        }
    }

    /// Any task that runs nowhere else may have run in the gap, so its stack is not believed.
    fn lose(&mut self, cpu: u64) {
        self.calls.gaps += 1;
        self.cut.insert(cpu);
        let lost = self.running.get(&cpu).copied();
        let mut stacks = std::mem::take(&mut self.stacks);
        for &task in self.running.values().filter(|&&it| Some(it) != lost) {
            self.stacks.extend(stacks.remove_entry(&task));
        }
        for mut stack in stacks.into_values() {
            self.calls.abandon(&mut stack, 0);
        }
    }
}

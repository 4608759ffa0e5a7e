//! The stack machine: follows a flow, and keeps a call stack for each task.
//!
//! A frame is on a stack only if the trace shows its function running, so nothing survives a gap.

mod call;
mod rules;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

pub use self::call::{Call, FunctionId, How, Place, Role, Symbols};
use self::rules::{Step, Thread};
use crate::flow::{Event, Exit, Gap, Space, Task};

/// Numbers the stacks from 0. A task has one, and so has each CPU's idle task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub usize);

/// Is told of each change to the current thread's stack, whose outermost frame is first.
pub trait Observer {
    fn symbols(&mut self) -> &mut dyn Symbols;

    /// All that follows is this thread's.
    fn thread(&mut self, _thread: ThreadId, _task: Task, _stack: &[Call]) {}
    fn space(&mut self, _space: Space) {}
    fn time(&mut self, _nanoseconds: u64) {}
    /// The last frame is new.
    fn pushed(&mut self, _stack: &[Call]) {}
    /// The last frame is about to go.
    fn popping(&mut self, _stack: &[Call]) {}
    /// As [`Event::Run`]. The stack is empty only in a thunk at the start of a trace.
    fn run(&mut self, _stack: &[Call], _start: u64, _end: u64, _instructions: u32) {}
    /// As [`Event::Leave`], before it changes the stack.
    fn left(&mut self, _stack: &[Call], _exit: Exit) {}
    /// Every frame is popped next.
    fn gap(&mut self, _gap: Gap) {}
}

pub struct Machine {
    folds_thunks: bool,
    threads: Vec<(Task, Thread)>,
    /// By [`Task::key`].
    numbers: FxHashMap<(u32, Option<u32>), usize>,
    current: Option<usize>,
}

impl Machine {
    /// A thunk that is folded has no frame, and its instructions count for the function that used it.
    pub fn new(folds_thunks: bool) -> Self {
        Self {
            folds_thunks,
            threads: Vec::new(),
            numbers: FxHashMap::default(),
            current: None,
        }
    }

    pub fn take(&mut self, events: &[Event], observer: &mut impl Observer) {
        for &event in events {
            if let Event::Task(task) = event {
                self.switch(task, observer);
            } else if let Some(current) = self.current {
                let mut step = Step {
                    thread: &mut self.threads[current].1,
                    observer,
                    folds_thunks: self.folds_thunks,
                };
                step.take(event);
            }
        }
    }

    /// Pops the frames that are open at the end of the trace.
    pub fn finish(mut self, observer: &mut impl Observer) {
        for (number, (task, thread)) in self.threads.iter_mut().enumerate() {
            observer.thread(ThreadId(number), *task, &thread.stack);
            thread.pop_to(0, observer);
        }
    }

    fn switch(&mut self, task: Task, observer: &mut impl Observer) {
        let number = *self.numbers.entry(task.key()).or_insert_with(|| {
            self.threads.push((task, Thread::default()));
            self.threads.len() - 1
        });
        self.current = Some(number);
        self.threads[number].0 = task;
        observer.thread(ThreadId(number), task, &self.threads[number].1.stack);
    }
}

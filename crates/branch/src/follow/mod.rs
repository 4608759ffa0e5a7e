//! Runs a recording through the stack machine, for whatever lists, sums or draws it.

mod chains;
mod graph;
mod samples;
mod sleeps;
mod stats;
mod timeline;
mod tree;

use std::ops::ControlFlow;

use kflame_profile::{Frame, FrameKind};

pub use self::graph::Graph;
pub use self::samples::{Joined, Samples};
pub use self::stats::{MissingCode, Stats, cause_of};
pub use self::timeline::Timeline;
use crate::decode::{self, Sink};
use crate::flow::{Event, Exit, Gap, Space, Task};
use crate::functions::Functions;
use crate::machine::{Call, How, Machine, Observer, Symbols, ThreadId};
use crate::recording::{Error, Names, Recording};

/// The name that stands for what a trace does not tell.
const GAP_MARK: &str = "[gap]";

/// Where in the trace a follower is.
pub struct Now<'a> {
    pub functions: Functions<'a>,
    pub thread: ThreadId,
    pub task: Task,
    pub space: Space,
    /// The thread's latest timestamp.
    pub time: Option<u64>,
}

/// As [`Observer`], with all that followers share kept for them.
pub trait Follower {
    fn thread(&mut self, _now: &mut Now) {}
    fn time(&mut self, _now: &mut Now, _nanoseconds: u64) {}
    fn pushed(&mut self, _now: &mut Now, _stack: &[Call]) {}
    fn popping(&mut self, _now: &mut Now, _stack: &[Call]) {}
    fn run(&mut self, _now: &mut Now, _stack: &[Call], _run: Run) {}
    fn left(&mut self, _now: &mut Now, _stack: &[Call], _exit: Exit) {}
    fn gap(&mut self, _now: &mut Now, _gap: Gap) {}
    /// Whether the rest of the trace is not wanted.
    fn is_done(&self) -> bool {
        false
    }
}

/// As [`Event::Run`].
#[derive(Clone, Copy)]
pub struct Run {
    pub start: u64,
    pub end: u64,
    pub instructions: u32,
}

impl<'a> Now<'a> {
    pub fn new(recording: &'a Recording, names: Names) -> Self {
        Self {
            functions: Functions::new(recording, names),
            thread: ThreadId(0),
            task: Task {
                pid: u32::MAX,
                tid: u32::MAX,
                cpu: None,
            },
            space: Space::default(),
            time: None,
        }
    }

    pub fn task_name(&self) -> String {
        // A coarse timestamp can lie on the other side of an exec.
        let (recording, time) = (self.functions.recording, self.time.unwrap_or(u64::MAX));
        let space_at = |time| recording.history.space(self.task.pid, time);
        let time = match space_at(time).0.program == self.space.program {
            true => time,
            false => space_at(self.space.time).1.saturating_sub(1),
        };
        task_name(recording, self.task.tid, time)
    }

    /// The current thread's entry in a list that has one for each.
    pub fn own<'t, T: Default>(&self, threads: &'t mut Vec<T>) -> &'t mut T {
        if threads.len() <= self.thread.0 {
            threads.resize_with(self.thread.0 + 1, T::default);
        }
        &mut threads[self.thread.0]
    }
}

fn task_name(recording: &Recording, tid: u32, time: u64) -> String {
    let name = recording.history.task_name(tid, time);
    name.map_or_else(|| format!(":{}", tid as i32), Into::into)
}

fn label(name: impl Into<String>) -> Frame {
    Frame {
        kind: FrameKind::Label,
        ..Frame::kernel(name)
    }
}

/// `progress` is told what share of the trace has been followed.
pub fn follow(
    now: &mut Now,
    folds_thunks: bool,
    follower: &mut impl Follower,
    progress: &mut dyn FnMut(f64),
) -> Result<Stats, Error> {
    let recording = now.functions.recording;
    let mut feed = Feed {
        machine: Machine::new(folds_thunks),
        relay: Relay {
            now,
            follower,
            stats: Stats::default(),
            times: Vec::new(),
        },
        progress,
    };
    let counts = decode::replay(recording, &mut feed)?;
    feed.machine.finish(&mut feed.relay);
    feed.relay.stats.counts = counts;
    Ok(feed.relay.stats)
}

struct Feed<'a, R> {
    machine: Machine,
    relay: R,
    progress: &'a mut dyn FnMut(f64),
}

impl<F: Follower> Sink for Feed<'_, Relay<'_, '_, F>> {
    fn take(&mut self, events: &[Event]) -> ControlFlow<()> {
        self.machine.take(events, &mut self.relay);
        match self.relay.follower.is_done() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn progress(&mut self, done: f64) {
        (self.progress)(done);
    }
}

struct Relay<'a, 'r, F> {
    now: &'a mut Now<'r>,
    follower: &'a mut F,
    stats: Stats,
    times: Vec<Option<u64>>,
}

impl<F: Follower> Observer for Relay<'_, '_, F> {
    fn symbols(&mut self) -> &mut dyn Symbols {
        &mut self.now.functions
    }

    fn thread(&mut self, thread: ThreadId, task: Task, _: &[Call]) {
        (self.now.thread, self.now.task) = (thread, task);
        self.now.time = *self.now.own(&mut self.times);
        self.stats.threads = self.times.len() as u64;
        self.follower.thread(self.now);
    }

    fn space(&mut self, space: Space) {
        self.now.space = space;
    }

    fn time(&mut self, nanoseconds: u64) {
        self.now.time = Some(nanoseconds);
        self.times[self.now.thread.0] = self.now.time;
        self.stats.add_time(nanoseconds);
        self.follower.time(self.now, nanoseconds);
    }

    fn pushed(&mut self, stack: &[Call]) {
        self.stats.calls += u64::from(stack.last().is_some_and(is_call));
        self.follower.pushed(self.now, stack);
    }

    fn popping(&mut self, stack: &[Call]) {
        self.follower.popping(self.now, stack);
    }

    #[inline]
    fn run(&mut self, stack: &[Call], start: u64, end: u64, instructions: u32) {
        self.stats.instructions += u64::from(instructions);
        let run = Run {
            start,
            end,
            instructions,
        };
        self.follower.run(self.now, stack, run);
    }

    fn left(&mut self, stack: &[Call], exit: Exit) {
        self.follower.left(self.now, stack, exit);
    }

    fn gap(&mut self, gap: Gap) {
        self.stats.add_gap(self.now, gap);
        self.follower.gap(self.now, gap);
    }
}

/// Whether the trace shows the frame being entered.
fn is_call(call: &Call) -> bool {
    !matches!(call.how, How::Found { .. })
}

macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {
        $(#[inline]
        fn $method(&mut self, now: &mut Now, $($name: $type),*) {
            self.0.$method(now, $($name),*);
            if let Some(second) = &mut self.1 {
                second.$method(now, $($name),*);
            }
        })*
    };
}

/// Two followers in one pass.
impl<A: Follower, B: Follower> Follower for (A, Option<B>) {
    pass_on! {
        thread();
        time(nanoseconds: u64);
        pushed(stack: &[Call]);
        popping(stack: &[Call]);
        run(stack: &[Call], run: Run);
        left(stack: &[Call], exit: Exit);
        gap(gap: Gap);
    }

    fn is_done(&self) -> bool {
        self.0.is_done() || self.1.as_ref().is_some_and(B::is_done)
    }
}

//! Gives each frame of a trace a start and an end, as soon as it has ended.

use std::io::{self, Write};

use kflame_formats::trace_event::{Slice, Writer};

use super::{Follower, GAP_MARK, Now, Run, is_call};
use crate::decode::{TraceKind, kind_of};
use crate::flow::{Gap, Task};
use crate::machine::{Call, FunctionId, How};
use crate::recording::Recording;

/// More changes than this do not wait for the next timestamp.
const MOST_WAITING: usize = 1 << 16;
/// Above every tid, so that each CPU's idle task can have a track.
const FIRST_IDLE_TRACK: u32 = 1 << 30;

#[derive(Clone, Copy)]
enum Change {
    Push(Call),
    Pop,
    Gap,
}

struct Open {
    function: FunctionId,
    start: u64,
    /// Perfetto puts a slice without length into whichever comes next, and of two with the same
    /// times takes the first for the caller. So a frame ends after this.
    seen_at: u64,
    was_found: bool,
}

#[derive(Default)]
struct Thread {
    task: Option<(Task, String)>,
    /// With the instructions that had run before each, since `clock`.
    waiting: Vec<(u64, Change)>,
    instructions: u64,
    clock: Option<u64>,
    /// The time of the last change.
    latest: u64,
    open: Vec<Open>,
    last_start: u64,
    gap_since: Option<u64>,
}

pub struct Timeline<W> {
    writer: Writer<W>,
    error: Option<io::Error>,
    has_times: bool,
    threads: Vec<Thread>,
}

impl<W: Write> Timeline<W> {
    pub fn new(recording: &Recording, out: W) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::new(out)?,
            error: None,
            has_times: matches!(kind_of(recording), Ok(TraceKind::Pt)),
            threads: Vec::new(),
        })
    }

    /// If not, each thread's clock counts its instructions.
    pub fn has_times(&self) -> bool {
        self.has_times && self.threads.iter().any(|it| it.clock.is_some())
    }

    pub fn finish(mut self, now: &Now) -> io::Result<()> {
        (0..self.threads.len()).for_each(|it| self.place(now, it, None));
        self.error
            .map_or_else(|| self.writer.finish()?.flush(), Err)
    }

    fn add(&mut self, now: &Now, change: Change) {
        let thread = now.own(&mut self.threads);
        if matches!(change, Change::Push(_)) && thread.waiting.is_empty() || thread.task.is_none() {
            thread.task = Some((now.task, now.task_name()));
        }
        thread.waiting.push((thread.instructions, change));
        if thread.waiting.len() == MOST_WAITING {
            self.place(now, now.thread.0, None);
        }
    }

    /// Spreads the waiting changes up to a time, by their instructions. With none, each of those
    /// takes a nanosecond.
    fn place(&mut self, now: &Now, number: usize, until: Option<u64>) {
        let thread = &mut self.threads[number];
        let instructions = std::mem::take(&mut thread.instructions);
        let before = thread.clock.or(until).unwrap_or(0).max(thread.latest);
        let length = until.map_or(instructions, |it| it.saturating_sub(before));
        // A slice is cut if its start or its end was not seen.
        let mut write = |name: &str, start_ns, end_ns, cut| {
            if let (Some((task, task_name)), None) = (&thread.task, &self.error) {
                let slice = Slice {
                    pid: task.pid,
                    tid: track(*task),
                    thread: task_name,
                    name,
                    start_ns,
                    end_ns,
                    asleep: false,
                    cut,
                };
                self.error = self.writer.add(slice).err();
            }
        };
        for (ran, change) in thread.waiting.drain(..) {
            let share = u128::from(length) * u128::from(ran) / u128::from(instructions.max(1));
            let mut time = before.saturating_add(share as u64).max(thread.latest);
            match change {
                Change::Push(call) if call.how == (How::Found { is_caller: true }) => {
                    thread.open.push(Open {
                        function: call.function,
                        start: thread.last_start,
                        seen_at: thread.latest,
                        was_found: true,
                    });
                }
                Change::Push(call) => {
                    if let Some(since) = thread.gap_since.take() {
                        time = time.max(since.saturating_add(1));
                        write(GAP_MARK, since, time, true);
                    }
                    // Viewers nest by time, so a frame starts after its caller.
                    time = time.max(
                        thread
                            .open
                            .last()
                            .map_or(0, |it| it.start.saturating_add(1)),
                    );
                    thread.open.push(Open {
                        function: call.function,
                        start: time,
                        seen_at: time,
                        was_found: !is_call(&call),
                    });
                }
                Change::Pop => {
                    let Some(open) = thread.open.pop() else {
                        continue;
                    };
                    time = time.max(open.seen_at.saturating_add(1));
                    thread.last_start = open.start;
                    // A gap is drawn after the frames that it ends.
                    thread.gap_since = thread.gap_since.map(|_| time);
                    let name = now.functions.frame(open.function).label();
                    write(
                        &name,
                        open.start,
                        time,
                        open.was_found || thread.gap_since.is_some(),
                    );
                }
                Change::Gap => _ = thread.gap_since.get_or_insert(time),
            }
            thread.latest = time;
        }
        thread.latest = thread.latest.max(before.saturating_add(length));
    }
}

fn track(task: Task) -> u32 {
    match (task.tid, task.cpu) {
        (0, Some(cpu)) => FIRST_IDLE_TRACK.wrapping_add(cpu),
        (u32::MAX, Some(cpu)) => FIRST_IDLE_TRACK.wrapping_sub(cpu).wrapping_sub(1),
        (tid, _) => tid,
    }
}

impl<W: Write> Follower for Timeline<W> {
    fn time(&mut self, now: &mut Now, time: u64) {
        if !self.has_times {
            return;
        }
        // What came before a gap did not take the gap's time.
        let thread = now.own(&mut self.threads);
        let ends_in_gap = thread.waiting.iter().any(|it| matches!(it.1, Change::Gap));
        let until = Some(time).filter(|_| !ends_in_gap || thread.clock.is_none());
        self.place(now, now.thread.0, until);
        self.threads[now.thread.0].clock = Some(time);
    }

    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        self.add(now, Change::Push(stack[stack.len() - 1]));
    }

    fn popping(&mut self, now: &mut Now, _: &[Call]) {
        self.add(now, Change::Pop);
    }

    fn run(&mut self, now: &mut Now, _: &[Call], run: Run) {
        now.own(&mut self.threads).instructions += u64::from(run.instructions);
    }

    fn gap(&mut self, now: &mut Now, _: Gap) {
        self.add(now, Change::Gap);
    }

    fn is_done(&self) -> bool {
        self.error.is_some()
    }
}

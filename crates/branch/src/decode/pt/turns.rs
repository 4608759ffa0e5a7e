//! Which task a ring was tracing at each time.

use crate::flow::Task;
use crate::recording::{Buffer, Note, NoteKind, Origin, Recording};

pub const UNKNOWN: u32 = u32::MAX;

/// A task's stay on a CPU. The kernel writes one record before it switches stacks and one after, so
/// the stay began between `earliest` and `latest`.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub task: Task,
    pub earliest: u64,
    pub latest: u64,
}

/// In time order. The first begins at 0, and the last, of an unknown task, never by time.
pub struct Turns(Vec<Turn>);

impl Turns {
    /// `notes` are those of the buffer's CPU, if it has one and the trace has times.
    pub fn new(recording: &Recording, buffer: &Buffer, notes: &[&Note]) -> Self {
        let task = |(pid, tid): (u32, u32)| Task {
            // A task that has exited has no pid left.
            pid: Some(pid)
                .filter(|&it| it != UNKNOWN)
                .or_else(|| recording.history.pid_of(tid))
                .unwrap_or(tid),
            tid,
            cpu: buffer.cpu,
        };
        let writer = |it: Origin| (it.pid.unwrap_or(UNKNOWN), it.tid.unwrap_or(UNKNOWN));
        let turn = |ids, time| Turn {
            task: task(ids),
            earliest: time,
            latest: time,
        };
        let nobody = (UNKNOWN, UNKNOWN);
        let mut turns = Vec::<Turn>::new();
        let (mut is_switching, mut last_time) = (false, 0);
        for note in notes {
            let arrived = match note.kind {
                NoteKind::TraceStarts { pid, tid } => (pid, tid),
                NoteKind::SwitchIn => writer(note.origin),
                NoteKind::SwitchOut { next } => {
                    if turns.is_empty() {
                        turns.push(turn(writer(note.origin), 0));
                    }
                    turns.push(turn(next.unwrap_or(nobody), note.time));
                    (is_switching, last_time) = (true, note.time);
                    continue;
                }
                NoteKind::LostRecords => {
                    turns.push(turn(nobody, last_time));
                    is_switching = false;
                    continue;
                }
                NoteKind::Truncated { .. } => continue,
            };
            match turns.last_mut() {
                None => turns.push(turn(arrived, 0)),
                Some(last) if is_switching => (last.task, last.latest) = (task(arrived), note.time),
                Some(last) if last.task.tid == arrived.1 => {}
                Some(_) => turns.push(turn(arrived, note.time)),
            }
            (is_switching, last_time) = (false, note.time);
        }
        if turns.is_empty() {
            turns.push(turn((UNKNOWN, buffer.tid.unwrap_or(UNKNOWN)), 0));
        }
        turns.push(turn(nobody, u64::MAX));
        Self(turns)
    }

    pub fn get(&self, index: usize) -> Turn {
        self.0[index.min(self.beyond())]
    }

    /// The turn after the last that was recorded.
    pub fn beyond(&self) -> usize {
        self.0.len() - 1
    }

    /// The last turn that may have begun by then.
    pub fn perhaps_begun(&self, time: u64) -> usize {
        self.0[1..self.beyond()].partition_point(|it| it.earliest <= time)
    }

    /// The last turn that must have begun by then.
    pub fn surely_begun(&self, time: u64) -> usize {
        self.0[1..self.beyond()].partition_point(|it| it.latest <= time)
    }
}

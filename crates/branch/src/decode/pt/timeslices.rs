//! Which task a ring was tracing at each time.

use crate::flow::Task;
use crate::recording::{Buffer, Note, NoteKind, Origin, Recording};

pub const UNKNOWN: u32 = u32::MAX;

/// A task's stay on a CPU. The kernel writes one record before it switches stacks and one after, so
/// the stay began between `earliest` and `latest`.
#[derive(Clone, Copy, Debug)]
pub struct Timeslice {
    pub task: Task,
    pub earliest: u64,
    pub latest: u64,
}

/// In time order. The first begins at 0, and the last, of an unknown task, never by time.
pub struct Timeslices(Vec<Timeslice>);

impl Timeslices {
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
        let timeslice = |ids, time| Timeslice {
            task: task(ids),
            earliest: time,
            latest: time,
        };
        let nobody = (UNKNOWN, UNKNOWN);
        let mut timeslices = Vec::<Timeslice>::new();
        let (mut is_switching, mut last_time) = (false, 0);
        for note in notes {
            let arrived = match note.kind {
                NoteKind::TraceStarts { pid, tid } => (pid, tid),
                NoteKind::SwitchIn => writer(note.origin),
                NoteKind::SwitchOut { next } => {
                    if timeslices.is_empty() {
                        timeslices.push(timeslice(writer(note.origin), 0));
                    }
                    timeslices.push(timeslice(next.unwrap_or(nobody), note.time));
                    (is_switching, last_time) = (true, note.time);
                    continue;
                }
                NoteKind::LostRecords => {
                    timeslices.push(timeslice(nobody, last_time));
                    is_switching = false;
                    continue;
                }
                NoteKind::Truncated { .. } => continue,
            };
            match timeslices.last_mut() {
                None => timeslices.push(timeslice(arrived, 0)),
                Some(last) if is_switching => (last.task, last.latest) = (task(arrived), note.time),
                Some(last) if last.task.tid == arrived.1 => {}
                Some(_) => timeslices.push(timeslice(arrived, note.time)),
            }
            (is_switching, last_time) = (false, note.time);
        }
        if timeslices.is_empty() {
            timeslices.push(timeslice((UNKNOWN, buffer.tid.unwrap_or(UNKNOWN)), 0));
        }
        timeslices.push(timeslice(nobody, u64::MAX));
        Self(timeslices)
    }

    pub fn get(&self, index: usize) -> Timeslice {
        self.0[index.min(self.beyond())]
    }

    /// The timeslice after the last that was recorded.
    pub fn beyond(&self) -> usize {
        self.0.len() - 1
    }

    /// The last timeslice that may have begun by then.
    pub fn perhaps_begun(&self, time: u64) -> usize {
        self.0[1..self.beyond()].partition_point(|it| it.earliest <= time)
    }

    /// The last timeslice that must have begun by then.
    pub fn surely_begun(&self, time: u64) -> usize {
        self.0[1..self.beyond()].partition_point(|it| it.latest <= time)
    }
}

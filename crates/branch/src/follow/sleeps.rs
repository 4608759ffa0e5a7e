//! When each task was off its CPU, by the recording's context switches.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::flow::Task;
use crate::recording::{Note, NoteKind};

pub(super) struct Sleeps(FxHashMap<(u32, Option<u32>), Vec<Range<u64>>>);

/// Each CPU has an idle task of its own.
fn key(tid: u32, cpu: Option<u32>) -> (u32, Option<u32>) {
    (tid, cpu.filter(|_| tid == 0))
}

impl Sleeps {
    pub fn new(notes: &[Note]) -> Self {
        let mut all: FxHashMap<_, Vec<Range<u64>>> = FxHashMap::default();
        for note in notes {
            let Some(tid) = note.origin.tid else { continue };
            let own = all.entry(key(tid, note.origin.cpu)).or_default();
            match (note.kind, own.last_mut().filter(|it| it.end == u64::MAX)) {
                (NoteKind::SwitchOut { .. }, None) => own.push(note.time..u64::MAX),
                (NoteKind::SwitchIn | NoteKind::TraceStarts { .. }, Some(open)) => {
                    open.end = note.time;
                }
                _ => {}
            }
        }
        Self(all)
    }

    /// How much of this time the task was on a CPU.
    pub fn awake(&self, task: Task, time: Range<u64>) -> u64 {
        let own = self.0.get(&key(task.tid, task.cpu));
        let own = own.map_or(&[][..], Vec::as_slice);
        let later = own[own.partition_point(|it| it.end <= time.start)..].iter();
        let overlaps = (later.take_while(|it| it.start < time.end))
            .map(|it| (it.end.min(time.end)).saturating_sub(it.start.max(time.start)));
        overlaps.fold(time.end.saturating_sub(time.start), u64::saturating_sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Origin;

    #[test]
    fn only_time_on_a_cpu_counts() {
        let (out, back) = (NoteKind::SwitchOut { next: None }, NoteKind::SwitchIn);
        let notes = [(10, 0, out), (30, 1, back), (40, 1, out), (45, 0, back)];
        let sleeps = Sleeps::new(&notes.map(|(time, cpu, kind)| Note {
            time,
            origin: Origin {
                pid: Some(7),
                tid: Some(7),
                cpu: Some(cpu),
            },
            kind,
        }));
        let task = |tid| Task {
            pid: 7,
            tid,
            cpu: Some(0),
        };
        let awake = [0..50, 5..20, 15..25, 35..42].map(|it| sleeps.awake(task(7), it));
        assert_eq!(awake, [25, 5, 0, 5]);
        assert_eq!(sleeps.awake(task(8), 0..50), 50);
    }
}

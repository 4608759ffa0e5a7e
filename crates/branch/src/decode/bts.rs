//! Intel's Branch Trace Store: a record of 24 bytes for each taken branch, with no time.

use std::os::unix::fs::FileExt;

use kflame_perfdata::records::Mode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::walk::{LONGEST_RUN, Walker};
use super::{Counts, Sink};
use crate::disassembly::MOST_BYTES;
use crate::flow::{Event, Gap, Space, Task};
use crate::recording::{Buffer, Error, NoteKind, Recording, mode_of};

const RECORD_BYTES: usize = 24;
const READ_BYTES: u64 = 4096 * RECORD_BYTES as u64;
/// The word of `AUXTRACE_INFO` that says whether buffers are snapshots.
const SNAPSHOT_MODE: usize = 5;

#[derive(Default)]
struct Ring {
    at: Option<u64>,
    /// How much of all that was written to it has been read.
    read_up_to: Option<u64>,
    /// When perf last copied it.
    copied: Option<u64>,
    /// The latest user address in it.
    user: Option<u64>,
    /// The programs that its task has yet to execute within the current buffer, the last first.
    later: Vec<Space>,
}

impl Ring {
    /// No record marks an exec. It shows as a return from the kernel to where the task had not
    /// left off, in code that the next program maps.
    fn follow_exec(&mut self, walker: &mut Walker, (from, to): (u64, u64), is_first: bool) {
        let is_user = |address: &u64| *address != 0 && mode_of(*address) == Mode::User;
        let before = self.user;
        self.user = [to, from].into_iter().find(is_user).or(before);
        let Some(&next) = (self.later.last()).filter(|_| is_user(&to) && !is_user(&from)) else {
            return;
        };
        let reach = match walker.at.filter(is_user) {
            Some(_) => LONGEST_RUN,
            None => MOST_BYTES as u64,
        };
        let goes_on = before.is_some_and(|it| to.wrapping_sub(it) <= reach);
        // A program's mappings stand in for any that the one before it lacks.
        let [old, new] = [walker.space, next].map(|it| walker.recording.mapping(it, to));
        if !goes_on && new.is_some() && (old == new || is_first) {
            self.later.pop();
            walker.at.take_if(|it| is_user(it));
            walker.set_space(next);
        }
    }
}

pub(super) fn replay(recording: &Recording, sink: &mut dyn Sink) -> Result<Counts, Error> {
    let index = &recording.index;
    let info = index.info.as_ref();
    let are_snapshots = info.is_some_and(|it| it.words.get(SNAPSHOT_MODE) == Some(&1));
    let truncations: FxHashSet<_> = (index.notes.iter())
        .filter_map(|note| match note.kind {
            NoteKind::Truncated { ring_offset } => Some((note.origin.tid, ring_offset)),
            _ => None,
        })
        .collect();
    let starts: FxHashMap<u32, u64> = (index.notes.iter().rev())
        .filter_map(|note| match note.kind {
            NoteKind::TraceStarts { tid, .. } => Some((tid, note.time)),
            _ => None,
        })
        .collect();
    let mut walker = Walker::new(recording);
    let mut rings: FxHashMap<(u32, Option<u32>), Ring> = FxHashMap::default();
    let (mut bytes, mut records) = (Vec::new(), 0);
    let file_size = recording.file.metadata()?.len();
    'buffers: for buffer in &index.buffers {
        let ring = rings.entry((buffer.ring, buffer.tid)).or_default();
        let started = buffer.tid.and_then(|it| starts.get(&it).copied());
        begin(buffer, started, ring, &mut walker);
        let records_before = records;
        walker.at = ring.at;
        let size = buffer.bytes.end - buffer.bytes.start;
        let ring_end = buffer.ring_offset.saturating_add(size);
        // A snapshot can hold the end of the one before it again.
        let known = ring.read_up_to.replace(ring_end);
        let repeated = known.map_or(0, |it| it.saturating_sub(buffer.ring_offset));
        let repeated = if are_snapshots { repeated.min(size) } else { 0 };
        if are_snapshots && known.is_some_and(|it| it < buffer.ring_offset) {
            walker.gap(Gap::NotRecorded);
        }
        let end = buffer.bytes.end.min(file_size);
        let first = buffer.bytes.start + repeated / RECORD_BYTES as u64 * RECORD_BYTES as u64;
        for start in (first..end).step_by(READ_BYTES as usize) {
            bytes.resize((end - start).min(READ_BYTES) as usize, 0);
            recording.file.read_exact_at(&mut bytes, start)?;
            for record in bytes.as_chunks::<RECORD_BYTES>().0 {
                let word = |index: usize| u64::from_le_bytes(record.as_chunks().0[index]);
                // The kernel pads a buffer with zeros.
                if word(0) != 0 || word(1) != 0 {
                    ring.follow_exec(&mut walker, (word(0), word(1)), records == records_before);
                    walker.branch(word(0), word(1));
                    records += 1;
                }
            }
            sink.progress(start as f64 / file_size as f64);
            if sink.take(&std::mem::take(&mut walker.events)).is_break() {
                break 'buffers;
            }
        }
        if truncations.contains(&(buffer.tid, ring_end)) || end < buffer.bytes.end {
            walker.gap(Gap::LostData);
        }
        ring.at = walker.at;
        if sink.take(&std::mem::take(&mut walker.events)).is_break() {
            break;
        }
    }
    Ok(vec![("branches", records)])
}

/// All of a buffer is taken to have run when perf copied it.
fn begin(buffer: &Buffer, started: Option<u64>, ring: &mut Ring, walker: &mut Walker) {
    let recording = walker.recording;
    let tid = buffer.tid.unwrap_or(u32::MAX);
    let pid = recording.history.pid_of(tid).unwrap_or(tid);
    let clock = recording.index.info.as_ref().and_then(|it| it.clock());
    let clock = clock.filter(|_| buffer.reference != 0);
    let time = clock.map(|it| it.nanoseconds(buffer.reference));
    let cpu = buffer.cpu;
    walker.events.push(Event::Task(Task { pid, tid, cpu }));
    let until = time.unwrap_or(u64::MAX);
    let since = ring.copied.replace(until).or(started).unwrap_or(until);
    ring.later = last_spaces(recording, pid, since.min(until), until);
    walker.set_space(ring.later.pop().unwrap_or_default());
    walker.events.extend(time.map(Event::Time));
}

/// Each program that a process ran between two times, as it last was then. The latest is first.
fn last_spaces(recording: &Recording, pid: u32, since: u64, until: u64) -> Vec<Space> {
    let (mut spaces, mut time) = (Vec::<Space>::new(), until);
    loop {
        let (space, _) = recording.history.space(pid, time);
        if spaces.last().is_none_or(|it| it.program != space.program) {
            spaces.push(space);
        }
        if space.time <= since || space.time > time {
            return spaces;
        }
        time = space.time - 1;
    }
}

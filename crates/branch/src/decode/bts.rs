//! Intel's Branch Trace Store: a record of 24 bytes for each taken branch, with no time.

use std::os::unix::fs::FileExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::walk::Walker;
use super::{Counts, Sink};
use crate::flow::{Event, Gap, Task};
use crate::recording::{Buffer, Error, NoteKind, Recording};

const RECORD_BYTES: usize = 24;
const READ_BYTES: u64 = 4096 * RECORD_BYTES as u64;
/// The word of `AUXTRACE_INFO` that says whether buffers are snapshots.
const SNAPSHOT_MODE: usize = 5;

#[derive(Default)]
struct Ring {
    at: Option<u64>,
    /// How much of all that was written to it has been read.
    read_up_to: Option<u64>,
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
    let mut walker = Walker::new(recording);
    let mut rings: FxHashMap<(u32, Option<u32>), Ring> = FxHashMap::default();
    let (mut bytes, mut records) = (Vec::new(), 0);
    let file_size = recording.file.metadata()?.len();
    'buffers: for buffer in &index.buffers {
        let ring = rings.entry((buffer.ring, buffer.tid)).or_default();
        begin(recording, buffer, &mut walker);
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
                    walker.branch(word(0), word(1));
                    records += 1;
                }
            }
            sink.progress(start as f64 / file_size as f64);
            if sink.take(&std::mem::take(&mut walker.events)).is_break() {
                break 'buffers;
            }
        }
        if truncations.contains(&(buffer.tid, ring_end)) {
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
fn begin(recording: &Recording, buffer: &Buffer, walker: &mut Walker) {
    let tid = buffer.tid.unwrap_or(u32::MAX);
    let pid = recording.history.pid_of(tid).unwrap_or(tid);
    let clock = recording.index.info.as_ref().and_then(|it| it.clock());
    let clock = clock.filter(|_| buffer.reference != 0);
    let time = clock.map(|it| it.nanoseconds(buffer.reference));
    let cpu = buffer.cpu;
    walker.events.push(Event::Task(Task { pid, tid, cpu }));
    walker.set_space(recording.history.space(pid, time.unwrap_or(u64::MAX)).0);
    walker.events.extend(time.map(Event::Time));
}

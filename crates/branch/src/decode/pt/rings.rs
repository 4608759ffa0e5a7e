//! Puts each ring's buffers together again, and finds where trace is missing between them.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::libipt::PSB;
use super::setup::Setup;
use super::timeslices::Timeslices;
use crate::flow::Gap;
use crate::recording::{Buffer, Note, NoteKind, Recording};

/// perf rounds a buffer up to 8 bytes with zeros, which may fall within a packet.
const MOST_PADDING: u64 = 7;
const SEARCH_BYTES: u64 = 1 << 20;
/// Enough for a PSB's time stamp, which makes it unlike any other.
const TELLING_BYTES: usize = 96;

pub enum Part {
    /// Of the file. They go on from those before, even within a packet.
    Bytes {
        range: Range<u64>,
        reference: u64,
    },
    Gap(Gap),
}

/// All that one CPU or one thread wrote.
pub struct Ring {
    pub timeslices: Timeslices,
    pub parts: VecDeque<Part>,
}

pub fn rings(recording: &Recording, setup: &Setup) -> io::Result<Vec<Ring>> {
    let owner = |cpu: Option<u32>, tid: Option<u32>| (cpu, tid.filter(|_| cpu.is_none()));
    let mut buffers = BTreeMap::<_, Vec<&Buffer>>::new();
    for buffer in &recording.index.buffers {
        (buffers.entry(owner(buffer.cpu, buffer.tid)).or_default()).push(buffer);
    }
    let mut notes = FxHashMap::<_, Vec<&Note>>::default();
    for note in &recording.index.notes {
        let (cpu, tid) = (note.origin.cpu, note.origin.tid);
        let is_of_cpu = cpu.is_some() && buffers.contains_key(&(cpu, None));
        let key = owner(cpu.filter(|_| is_of_cpu), tid);
        notes.entry(key).or_default().push(note);
    }
    let ring = |(key, buffers): (&(Option<u32>, _), &Vec<&Buffer>)| {
        let notes = notes.get(key).map_or(&[][..], Vec::as_slice);
        let has_switches = key.0.is_some() && setup.is_timed;
        Ok(Ring {
            timeslices: Timeslices::new(
                recording,
                buffers[0],
                if has_switches { notes } else { &[] },
            ),
            parts: match setup.has_snapshots {
                true => join_snapshots(&recording.file, buffers)?,
                false => join(&recording.file, buffers, notes)?,
            },
        })
    };
    buffers.iter().map(ring).collect()
}

fn join(file: &File, buffers: &[&Buffer], notes: &[&Note]) -> io::Result<VecDeque<Part>> {
    let mut truncations = Vec::from_iter(notes.iter().filter_map(|note| match note.kind {
        NoteKind::Truncated { ring_offset } => Some(ring_offset),
        _ => None,
    }));
    truncations.sort_unstable();
    let mut truncations = truncations.into_iter().peekable();
    let file_size = file.metadata()?.len();
    let mut parts = VecDeque::new();
    for (index, buffer) in buffers.iter().enumerate() {
        let mut range = stored(buffer, file_size);
        let is_cut_off = range.end < buffer.bytes.end;
        let ring_end = buffer.ring_offset.saturating_add(range.end - range.start);
        let next = buffers.get(index + 1).map_or(ring_end, |it| it.ring_offset);
        if let padding @ 1..=MOST_PADDING = ring_end.saturating_sub(next) {
            range.end -= padding.min(trailing_zeros(file, &range)?);
        }
        let (first, reference) = (range.start, buffer.reference);
        while let Some(offset) = truncations.next_if(|&it| it <= ring_end) {
            let end = (first + offset.saturating_sub(buffer.ring_offset)).min(range.end);
            let range = std::mem::replace(&mut range.start, end)..end;
            parts.extend([Part::Bytes { range, reference }, Part::Gap(Gap::LostData)]);
        }
        parts.push_back(Part::Bytes { range, reference });
        parts.extend((is_cut_off || next > ring_end).then_some(Part::Gap(Gap::LostData)));
    }
    Ok(parts)
}

/// A snapshot can hold the end of the one before it again. Its offset in the ring cannot be
/// trusted, since perf has to guess how often the ring wrapped.
fn join_snapshots(file: &File, buffers: &[&Buffer]) -> io::Result<VecDeque<Part>> {
    let file_size = file.metadata()?.len();
    let mut parts = VecDeque::new();
    let mut earlier: Option<Range<u64>> = None;
    for buffer in buffers.iter().filter(|it| !it.bytes.is_empty()) {
        let mut range = stored(buffer, file_size);
        let (mut bridge, mut padding) = (None, 0);
        if let Some(earlier) = earlier.replace(range.clone()) {
            padding = trailing_zeros(file, &earlier)?;
            let ending = ending(file, earlier.start..earlier.end - padding)?;
            bridge = end_of_match(file, &range, &ending)?;
        }
        match (bridge, parts.back_mut()) {
            (Some(bridge), Some(Part::Bytes { range: before, .. })) => {
                before.end = (before.end - padding).max(before.start);
                range.start = bridge;
            }
            _ => parts.push_back(Part::Gap(Gap::NotRecorded)),
        }
        let reference = buffer.reference;
        parts.push_back(Part::Bytes { range, reference });
    }
    Ok(parts)
}

fn stored(buffer: &Buffer, file_size: u64) -> Range<u64> {
    buffer.bytes.start.min(file_size)..buffer.bytes.end.min(file_size)
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}

fn read_last(file: &File, range: &Range<u64>, most: u64) -> io::Result<Vec<u8>> {
    read(
        file,
        range.start.max(range.end.saturating_sub(most))..range.end,
    )
}

/// As many as could be padding.
fn trailing_zeros(file: &File, range: &Range<u64>) -> io::Result<u64> {
    let last = read_last(file, range, MOST_PADDING)?;
    Ok(last.iter().rev().take_while(|&&it| it == 0).count() as u64)
}

/// From the last PSB on.
fn ending(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut last = read_last(file, &range, SEARCH_BYTES)?;
    let psb = memmem::rfind(&last[..last.len().saturating_sub(TELLING_BYTES)], &PSB);
    Ok(last.split_off(psb.unwrap_or(0)))
}

fn end_of_match(file: &File, range: &Range<u64>, wanted: &[u8]) -> io::Result<Option<u64>> {
    let length = wanted.len() as u64;
    for start in range.clone().step_by(SEARCH_BYTES as usize) {
        let bytes = read(file, start..range.end.min(start + SEARCH_BYTES + length))?;
        if let Some(at) = memmem::find(&bytes, wanted).filter(|_| wanted.len() > PSB.len()) {
            return Ok(Some(start + at as u64 + length));
        }
    }
    Ok(None)
}

//! Intel Processor Trace.
//!
//! The trace of each CPU or thread (see [`rings`]) is cut at PSB packets into [`segments`], which
//! [`workers`] decode in parallel. A [`decoder`] splits its segment at context switches, into
//! [`fragments`] that each belong to one task. A [`queue`] keeps one ring's fragments in order, and
//! those of all rings are merged by time and [`join`]ed into one flow.

mod code;
mod control;
mod counts;
mod decoder;
mod fragments;
mod join;
mod libipt;
mod queue;
mod resync;
mod rings;
mod segments;
mod setup;
#[cfg(test)]
mod tests;
mod timeslices;
mod workers;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::{io, thread};

use self::counts::PacketCounts;
use self::join::Joiner;
use self::queue::{Pool, Queue};
use self::rings::Part;
use self::segments::Cutter;
use self::setup::Setup;
use self::workers::Workers;
use super::{Counts, Sink};
use crate::recording::{Error, NoteKind, Recording};

/// How the work is shared out. The flow does not depend on `threads`.
#[derive(Clone, Copy)]
struct Shares {
    threads: usize,
    least_segment_bytes: usize,
    batch_events: usize,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            threads: thread::available_parallelism().map_or(1, usize::from),
            least_segment_bytes: 4 << 10,
            batch_events: 1 << 18,
        }
    }
}

pub(super) fn replay(recording: &Recording, sink: &mut dyn Sink) -> Result<Counts, Error> {
    Ok(replay_in(Shares::default(), recording, sink)?)
}

fn replay_in(shares: Shares, recording: &Recording, sink: &mut dyn Sink) -> io::Result<Counts> {
    let setup = Setup::of(recording);
    let rings = rings::rings(recording, &setup)?.into_iter();
    let (timeslices, parts): (Vec<_>, Vec<_>) = rings.map(|it| (it.timeslices, it.parts)).unzip();
    let size = |part: &Part| match part {
        Part::Bytes { range, .. } => range.end - range.start,
        Part::Gap(_) => 0,
    };
    let bytes = parts.iter().flatten().map(size).sum();
    let queue = |(timeslices, parts)| {
        let least = shares.least_segment_bytes;
        let cutter = Cutter::new(&recording.file, &setup, timeslices, parts, least);
        Queue::new(cutter, timeslices)
    };
    let queues = timeslices.iter().zip(parts).map(queue).collect();
    let packets = thread::scope(|scope| {
        let threads = shares.threads;
        let mut pool = Pool {
            workers: Workers::start(scope, recording, &setup, threads, shares.batch_events)?,
            spare_jobs: 4 * threads,
            most_for_a_queue: 2 * threads,
            packets: PacketCounts::default(),
            bytes_done: 0,
        };
        merge(queues, &mut pool, Joiner::new(setup.is_timed), bytes, sink)?;
        io::Result::Ok(pool.packets)
    })?;
    let notes = recording.index.notes.iter().map(|it| it.kind);
    let switches = notes.filter(|it| matches!(it, NoteKind::SwitchIn | NoteKind::SwitchOut { .. }));
    let switches = ("switches", switches.count() as u64);
    Ok(packets.named().chain([switches]).collect())
}

/// A task's fragments on different CPUs never overlap in time, so the order of their starts is theirs.
fn merge<'a>(
    mut queues: Vec<Queue<'a>>,
    pool: &mut Pool<'a>,
    mut joiner: Joiner,
    bytes: u64,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    for queue in &mut queues {
        queue.order(pool, 1)?;
    }
    let mut earliest = BinaryHeap::new();
    for (index, queue) in queues.iter_mut().enumerate() {
        earliest.extend(queue.wait(pool)?.map(|time| Reverse((time, index))));
    }
    let mut reported = 0;
    while let Some(Reverse((_, index))) = earliest.pop() {
        let queue = &mut queues[index];
        if joiner.give(queue.next(), sink).is_break() {
            return Ok(());
        }
        if std::mem::replace(&mut reported, pool.bytes_done) != pool.bytes_done {
            sink.progress(reported as f64 / bytes as f64);
        }
        earliest.extend(queue.wait(pool)?.map(|time| Reverse((time, index))));
    }
    sink.progress(1.0);
    Ok(())
}

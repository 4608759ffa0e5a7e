//! Intel Processor Trace.
//!
//! Each of the [`rings`] is cut into [`pieces`], which [`workers`] give to a [`decoder`]. That
//! writes a [`script`] of slices, one for each of a task's [`turns`]. A [`lane`] keeps a ring's
//! slices in order, and those of all rings are merged by time and [`stitch`]ed together.

mod code;
mod control;
mod counts;
mod decoder;
mod lane;
mod libipt;
mod pieces;
mod rings;
mod scout;
mod script;
mod setup;
mod stitch;
#[cfg(test)]
mod tests;
mod turns;
mod workers;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::{io, thread};

use self::counts::PacketCounts;
use self::lane::{Lane, Supply};
use self::pieces::Cutter;
use self::rings::Part;
use self::setup::Setup;
use self::stitch::Stitcher;
use self::workers::Workers;
use super::{Counts, Sink};
use crate::recording::{Error, NoteKind, Recording};

/// How the work is shared out. The flow does not depend on `threads`.
#[derive(Clone, Copy)]
struct Shares {
    threads: usize,
    least_piece_bytes: usize,
    batch_events: usize,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            threads: thread::available_parallelism().map_or(1, usize::from),
            least_piece_bytes: 4 << 10,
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
    let (turns, parts): (Vec<_>, Vec<_>) = rings.map(|it| (it.turns, it.parts)).unzip();
    let size = |part: &Part| match part {
        Part::Bytes { range, .. } => range.end - range.start,
        Part::Gap(_) => 0,
    };
    let bytes = parts.iter().flatten().map(size).sum();
    let lane = |(turns, parts)| {
        let least = shares.least_piece_bytes;
        let cutter = Cutter::new(&recording.file, &setup, turns, parts, least);
        Lane::new(cutter, turns)
    };
    let lanes = turns.iter().zip(parts).map(lane).collect();
    let packets = thread::scope(|scope| {
        let threads = shares.threads;
        let mut supply = Supply {
            workers: Workers::start(scope, recording, &setup, threads, shares.batch_events)?,
            spare_jobs: 4 * threads,
            most_for_a_lane: 2 * threads,
            packets: PacketCounts::default(),
            bytes_done: 0,
        };
        merge(
            lanes,
            &mut supply,
            Stitcher::new(setup.is_timed),
            bytes,
            sink,
        )?;
        io::Result::Ok(supply.packets)
    })?;
    let notes = recording.index.notes.iter().map(|it| it.kind);
    let switches = notes.filter(|it| matches!(it, NoteKind::SwitchIn | NoteKind::SwitchOut { .. }));
    let switches = ("switches", switches.count() as u64);
    Ok(packets.named().chain([switches]).collect())
}

/// A task's slices on different CPUs never overlap in time, so the order of their starts is theirs.
fn merge<'a>(
    mut lanes: Vec<Lane<'a>>,
    supply: &mut Supply<'a>,
    mut stitcher: Stitcher,
    bytes: u64,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    for lane in &mut lanes {
        lane.order(supply, 1)?;
    }
    let mut earliest = BinaryHeap::new();
    for (index, lane) in lanes.iter_mut().enumerate() {
        earliest.extend(lane.wait(supply)?.map(|time| Reverse((time, index))));
    }
    let mut reported = 0;
    while let Some(Reverse((_, index))) = earliest.pop() {
        let lane = &mut lanes[index];
        if stitcher.give(lane.next(), sink).is_break() {
            return Ok(());
        }
        if std::mem::replace(&mut reported, supply.bytes_done) != supply.bytes_done {
            sink.progress(reported as f64 / bytes as f64);
        }
        earliest.extend(lane.wait(supply)?.map(|time| Reverse((time, index))));
    }
    sink.progress(1.0);
    Ok(())
}

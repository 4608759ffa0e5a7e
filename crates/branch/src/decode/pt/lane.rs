//! One ring's slices in order, decoded a little ahead.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::mpsc::Receiver;

use super::counts::PacketCounts;
use super::pieces::Cutter;
use super::script::{Batch, Place, Slice};
use super::turns::Turns;
use super::workers::{Done, Job, Workers};
use crate::flow::{Event, Gap, Task};

/// What all lanes share.
pub struct Supply<'a> {
    pub workers: Workers<'a>,
    /// How many more jobs may be under way, beside the one that each lane may always have.
    pub spare_jobs: usize,
    pub most_for_a_lane: usize,
    pub packets: PacketCounts,
    pub bytes_done: u64,
}

pub enum Item<'a> {
    Slice(Task, &'a Slice, &'a [Event]),
    /// The task had a turn while the trace was lost.
    Missed(Task, Gap),
}

struct Ordered<'a> {
    done: Receiver<Done<'a>>,
    bytes: usize,
    gap_before: Option<Gap>,
}

pub struct Lane<'a> {
    cutter: Cutter<'a>,
    turns: &'a Turns,
    ordered: VecDeque<Ordered<'a>>,
    borrowed_jobs: usize,
    batch: Batch,
    next_slice: usize,
    /// That of the last slice.
    turn: usize,
    /// A gap that is still open, and the first turn that has not been told of it.
    lost: Option<(Gap, usize)>,
}

impl<'a> Lane<'a> {
    pub fn new(cutter: Cutter<'a>, turns: &'a Turns) -> Self {
        Self {
            cutter,
            turns,
            ordered: VecDeque::new(),
            borrowed_jobs: 0,
            batch: Batch::default(),
            next_slice: 0,
            turn: 0,
            lost: None,
        }
    }

    /// The time of the next item, if there is one.
    pub fn wait(&mut self, supply: &mut Supply<'a>) -> io::Result<Option<u64>> {
        while self.next_slice == self.batch.slices.len() && self.receive(supply)? {}
        let slice = self.batch.slices.get(self.next_slice);
        Ok(match self.missed().next() {
            Some(turn) => Some(self.turns.get(turn).latest),
            None => slice.map(|it| it.time),
        })
    }

    /// Only after [`Self::wait`] gave a time.
    pub fn next(&mut self) -> Item<'_> {
        if let Some((turn, (gap, _))) = self.missed().next().zip(self.lost) {
            self.lost = Some((gap, turn + 1));
            return Item::Missed(self.turns.get(turn).task, gap);
        }
        let slice = &self.batch.slices[self.next_slice];
        self.next_slice += 1;
        self.turn = slice.turn;
        self.lost = match slice.end {
            Place::Lost(gap) => Some((gap, slice.turn + 1)),
            _ => None,
        };
        let events = &self.batch.events[slice.events.clone()];
        Item::Slice(self.turns.get(slice.turn).task, slice, events)
    }

    /// The turns that the open gap reaches into.
    fn missed(&self) -> Range<usize> {
        let next = self.batch.slices.get(self.next_slice);
        let end = next.map_or(self.turns.beyond(), |it| it.turn + 1);
        self.lost.map_or(0..0, |(_, first)| first..end)
    }

    /// False at the end.
    fn receive(&mut self, supply: &mut Supply<'a>) -> io::Result<bool> {
        self.order(supply, 1)?;
        let Some(mut ordered) = self.ordered.pop_front() else {
            return Ok(false);
        };
        if let Some(gap) = ordered.gap_before.take() {
            self.lost = Some((gap, self.turn));
        }
        let done = ordered.done.recv();
        let done = done.map_err(|_| io::Error::other("a decoding thread failed"))?;
        supply.packets.add(&done.packets);
        (self.batch, self.next_slice) = (done.batch, 0);
        if ordered.bytes == 0 {
            self.batch.slices.clear();
        }
        match done.unfinished {
            Some(decoder) => {
                ordered.done = supply.workers.submit(Job::Finish(decoder));
                self.ordered.push_front(ordered);
            }
            None => supply.bytes_done += ordered.bytes as u64,
        }
        self.order(supply, supply.most_for_a_lane)?;
        Ok(true)
    }

    /// Has up to that many pieces under way.
    pub fn order(&mut self, supply: &mut Supply<'a>, wanted: usize) -> io::Result<()> {
        supply.spare_jobs += self.borrowed_jobs;
        while self.ordered.len() < wanted.min(1 + supply.spare_jobs)
            && let Some(piece) = self.cutter.next()?
        {
            self.ordered.push_back(Ordered {
                bytes: piece.length,
                gap_before: piece.gap_before,
                done: supply.workers.submit(Job::Start(piece, self.turns)),
            });
        }
        self.borrowed_jobs = self.ordered.len().saturating_sub(1);
        supply.spare_jobs -= self.borrowed_jobs;
        Ok(())
    }
}

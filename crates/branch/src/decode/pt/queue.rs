//! One ring's fragments in order, decoded a little ahead.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::mpsc::Receiver;

use super::counts::PacketCounts;
use super::fragments::{Batch, Fragment, Place};
use super::segments::Cutter;
use super::timeslices::Timeslices;
use super::workers::{Done, Job, Workers};
use crate::flow::{Event, Gap, Task};

/// What all queues share.
pub struct Pool<'a> {
    pub workers: Workers<'a>,
    /// How many more jobs may be under way, beside the one that each queue may always have.
    pub spare_jobs: usize,
    pub most_for_a_queue: usize,
    pub packets: PacketCounts,
    pub bytes_done: u64,
}

pub enum Item<'a> {
    Fragment(Task, &'a Fragment, &'a [Event]),
    /// The task had a timeslice while the trace was lost.
    Missed(Task, Gap),
}

struct Ordered<'a> {
    done: Receiver<Done<'a>>,
    bytes: usize,
    gap_before: Option<Gap>,
}

pub struct Queue<'a> {
    cutter: Cutter<'a>,
    timeslices: &'a Timeslices,
    ordered: VecDeque<Ordered<'a>>,
    borrowed_jobs: usize,
    batch: Batch,
    next_fragment: usize,
    /// That of the last fragment.
    timeslice: usize,
    /// A gap that is still open, and the first timeslice that has not been told of it.
    lost: Option<(Gap, usize)>,
}

impl<'a> Queue<'a> {
    pub fn new(cutter: Cutter<'a>, timeslices: &'a Timeslices) -> Self {
        Self {
            cutter,
            timeslices,
            ordered: VecDeque::new(),
            borrowed_jobs: 0,
            batch: Batch::default(),
            next_fragment: 0,
            timeslice: 0,
            lost: None,
        }
    }

    /// The time of the next item, if there is one.
    pub fn wait(&mut self, pool: &mut Pool<'a>) -> io::Result<Option<u64>> {
        while self.next_fragment == self.batch.fragments.len() && self.receive(pool)? {}
        let fragment = self.batch.fragments.get(self.next_fragment);
        Ok(match self.missed().next() {
            Some(timeslice) => Some(self.timeslices.get(timeslice).latest),
            None => fragment.map(|it| it.time),
        })
    }

    /// Only after [`Self::wait`] gave a time.
    pub fn next(&mut self) -> Item<'_> {
        if let Some((timeslice, (gap, _))) = self.missed().next().zip(self.lost) {
            self.lost = Some((gap, timeslice + 1));
            return Item::Missed(self.timeslices.get(timeslice).task, gap);
        }
        let fragment = &self.batch.fragments[self.next_fragment];
        self.next_fragment += 1;
        self.timeslice = fragment.timeslice;
        self.lost = match fragment.end {
            Place::Lost(gap) => Some((gap, fragment.timeslice + 1)),
            _ => None,
        };
        let events = &self.batch.events[fragment.events.clone()];
        Item::Fragment(
            self.timeslices.get(fragment.timeslice).task,
            fragment,
            events,
        )
    }

    /// The timeslices that the open gap reaches into.
    fn missed(&self) -> Range<usize> {
        let next = self.batch.fragments.get(self.next_fragment);
        let end = next.map_or(self.timeslices.beyond(), |it| it.timeslice + 1);
        self.lost.map_or(0..0, |(_, first)| first..end)
    }

    /// False at the end.
    fn receive(&mut self, pool: &mut Pool<'a>) -> io::Result<bool> {
        self.order(pool, 1)?;
        let Some(mut ordered) = self.ordered.pop_front() else {
            return Ok(false);
        };
        if let Some(gap) = ordered.gap_before.take() {
            self.lost = Some((gap, self.timeslice));
        }
        let done = ordered.done.recv();
        let done = done.map_err(|_| io::Error::other("a decoding thread failed"))?;
        pool.packets.add(&done.packets);
        (self.batch, self.next_fragment) = (done.batch, 0);
        if ordered.bytes == 0 {
            self.batch.fragments.clear();
        }
        match done.unfinished {
            Some(decoder) => {
                ordered.done = pool.workers.submit(Job::Finish(decoder));
                self.ordered.push_front(ordered);
            }
            None => pool.bytes_done += ordered.bytes as u64,
        }
        self.order(pool, pool.most_for_a_queue)?;
        Ok(true)
    }

    /// Has up to that many segments under way.
    pub fn order(&mut self, pool: &mut Pool<'a>, wanted: usize) -> io::Result<()> {
        pool.spare_jobs += self.borrowed_jobs;
        while self.ordered.len() < wanted.min(1 + pool.spare_jobs)
            && let Some(segment) = self.cutter.next()?
        {
            self.ordered.push_back(Ordered {
                bytes: segment.length,
                gap_before: segment.gap_before,
                done: pool.workers.submit(Job::Start(segment, self.timeslices)),
            });
        }
        self.borrowed_jobs = self.ordered.len().saturating_sub(1);
        pool.spare_jobs -= self.borrowed_jobs;
        Ok(())
    }
}

//! Splits what a decoder finds at context switches, so that each fragment belongs to one task.

use std::ops::Range;

use kflame_perfdata::records::Mode;

use super::timeslices::{Timeslices, UNKNOWN};
use crate::disassembly::Instruction;
use crate::flow::{Event, Exit, Gap, Kind, Space};
use crate::recording::{Recording, mode_of};

/// Where a task's flow stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    At(u64),
    /// In code that is not traced.
    Outside,
    Lost(Gap),
}

/// Its events lack those that depend on what came before: the task, its space, and how it got to
/// `start`.
#[derive(Clone, Debug)]
pub struct Fragment {
    pub timeslice: usize,
    pub space: Space,
    pub time: u64,
    pub start: Place,
    pub end: Place,
    pub events: Range<usize>,
}

#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    pub fragments: Vec<Fragment>,
}

pub struct Writer<'a> {
    recording: &'a Recording,
    timeslices: &'a Timeslices,
    batch: Batch,
    /// The one being written.
    fragment: Fragment,
    time: u64,
    place: Place,
    /// The last instruction that ran, until it is known where it led.
    last: Option<(u64, Instruction)>,
    /// The timeslice and the space of the code that is read next. They take effect after `last`.
    pub timeslice: usize,
    pub space: Space,
    written_space: Space,
    /// When either is next due to change.
    due: u64,
}

impl<'a> Writer<'a> {
    pub fn new(recording: &'a Recording, timeslices: &'a Timeslices, time: u64) -> Self {
        let mut writer = Self {
            recording,
            timeslices,
            batch: Batch::default(),
            fragment: Fragment {
                timeslice: 0,
                space: Space::default(),
                time,
                start: Place::Outside,
                end: Place::Outside,
                events: 0..0,
            },
            time,
            place: Place::Outside,
            last: None,
            timeslice: 0,
            space: Space::default(),
            written_space: Space::default(),
            due: 0,
        };
        writer.move_to(timeslices.surely_begun(time));
        writer.open_slice();
        writer
    }

    pub fn len(&self) -> usize {
        self.batch.events.len()
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// Not within a run.
    pub fn can_pause(&self) -> bool {
        let is_at_branch = self.last.is_some_and(|it| it.1.branch.is_some());
        (self.timeslice, self.space) == (self.fragment.timeslice, self.written_space)
            && (is_at_branch || !matches!(self.place, Place::At(_)))
    }

    pub fn take(&mut self) -> Batch {
        self.close_slice();
        let batch = std::mem::take(&mut self.batch);
        self.open_slice();
        batch
    }

    /// Takes back the events since there were that many.
    pub fn retract(&mut self, length: usize) {
        let kept = length.max(self.fragment.events.start);
        self.batch.events.truncate(kept);
        self.last = None;
    }

    pub fn tick(&mut self, time: u64) {
        if time <= self.time {
            return;
        }
        self.time = time;
        if let Place::At(_) = self.place {
            self.batch.events.push(Event::Time(time));
            if time >= self.due {
                self.move_to(self.timeslices.surely_begun(time));
            }
        }
    }

    /// Chooses the task by the time, for code at the address.
    pub fn look_for_task(&mut self, address: u64, was_disabled: bool) {
        let may_be_switching = !was_disabled && mode_of(address) == Mode::Kernel;
        self.move_to(match may_be_switching {
            true => self.timeslices.surely_begun(self.time),
            false => self.timeslices.perhaps_begun(self.time),
        });
    }

    /// Goes on at an address that the last segment may have ended at.
    pub fn begin_at(&mut self, address: u64) {
        self.look_for_task(address, false);
        self.place = Place::At(address);
        self.open_slice();
    }

    pub fn enter(&mut self, to: u64, is_timed: bool) {
        self.follow_changes();
        (self.batch.events).extend(is_timed.then_some(Event::Time(self.time)));
        self.batch.events.push(Event::Enter { to });
        self.place = Place::At(to);
    }

    /// Control has reached the address, by the last instruction if there is one.
    pub fn arrive(&mut self, to: u64) {
        self.place = Place::At(to);
        if let Some((from, last)) = self.last.take() {
            let next = from.wrapping_add(last.length.into());
            if to != next || (last.branch.is_some() && !last.is_conditional) {
                let kind = last.branch.unwrap_or(Kind::Jump);
                let exit = Exit { kind, from, next };
                self.batch.events.push(Event::Branch { exit, to });
                if self.recording.switch_address == Some(to) {
                    self.switch_stacks();
                }
            }
        }
        self.follow_changes();
    }

    pub fn run(&mut self, start: u64, end: u64, count: u32) {
        self.place = Place::At(end);
        match self.batch.events[self.fragment.events.start..].last_mut() {
            // A branch that is not taken ends a block, but no run.
            Some(Event::Run {
                end: before,
                instructions,
                ..
            }) if *before == start => {
                (*before, *instructions) = (end, instructions.saturating_add(count));
            }
            _ => self.batch.events.push(Event::Run {
                start,
                end,
                instructions: count,
            }),
        }
    }

    pub fn ended_with(&mut self, address: u64, instruction: Instruction) {
        self.last = Some((address, instruction));
    }

    pub fn interrupt(&mut self, at: u64, to: u64) {
        self.arrive(at);
        let exit = interrupt_at(at);
        self.batch.events.push(Event::Branch { exit, to });
        self.place = Place::At(to);
    }

    pub fn leave(&mut self) {
        let Place::At(next) = self.place else {
            return;
        };
        let branch = (self.last.take()).and_then(|(from, last)| Some((from, last.branch?)));
        let exit = branch.map_or(interrupt_at(next), |(from, kind)| Exit { kind, from, next });
        self.batch.events.push(Event::Leave(exit));
        self.place = Place::Outside;
    }

    pub fn gap(&mut self, gap: Gap) {
        self.last = None;
        let is_repeated =
            self.place == Place::Lost(gap) && self.timeslice == self.fragment.timeslice;
        self.follow_changes();
        (self.batch.events).extend((!is_repeated).then_some(Event::Gap(gap)));
        self.place = Place::Lost(gap);
    }

    /// The gap ended with tracing off, so it does not reach into the next task's timeslice.
    pub fn close_gap(&mut self) {
        self.place = Place::Outside;
    }

    /// Every task leaves and comes back at this address, so both flows stay unbroken.
    fn switch_stacks(&mut self) {
        let (now, next) = (
            self.fragment.timeslice,
            self.timeslices.get(self.fragment.timeslice + 1),
        );
        // With records lost, there may be many switches before the next that is known.
        if self.timeslices.get(now).task.tid == UNKNOWN && self.time < next.earliest {
            if self.timeslice == now {
                self.batch.events.push(Event::Gap(Gap::NotRecorded));
                let to = self.recording.switch_address;
                self.batch.events.extend(to.map(|to| Event::Enter { to }));
            }
            return;
        }
        if next.earliest != u64::MAX {
            self.time = self.time.max(next.earliest);
        }
        self.move_to(now + 1);
    }

    /// Never back, since the trace's clock lags.
    fn move_to(&mut self, timeslice: usize) {
        self.timeslice = self.timeslice.max(timeslice);
        let pid = self.timeslices.get(self.timeslice).task.pid;
        let (space, until) = self.recording.history.space(pid, self.time);
        self.space = space;
        self.due = until.min(self.timeslices.get(self.timeslice + 1).latest);
    }

    fn follow_changes(&mut self) {
        if self.timeslice != self.fragment.timeslice {
            self.close_slice();
            self.open_slice();
        } else if self.space != self.written_space {
            self.written_space = self.space;
            self.batch.events.push(Event::Space(self.space));
        }
    }

    fn close_slice(&mut self) {
        self.fragment.end = self.place;
        self.fragment.events.end = self.len();
        self.batch.fragments.push(self.fragment.clone());
    }

    fn open_slice(&mut self) {
        self.written_space = self.space;
        self.fragment = Fragment {
            timeslice: self.timeslice,
            space: self.space,
            time: self.time,
            start: self.place,
            end: self.place,
            events: self.len()..self.len(),
        };
    }
}

fn interrupt_at(address: u64) -> Exit {
    Exit {
        kind: Kind::Interrupt,
        from: address,
        next: address,
    }
}

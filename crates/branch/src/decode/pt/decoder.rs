//! Decodes one segment.

use super::code::Code;
use super::control::Control;
use super::fragments::{Batch, Place, Writer};
use super::libipt::{Failure, What};
use super::resync::{Landmark, Resync};
use super::segments::Segment;
use super::setup::Setup;
use super::timeslices::Timeslices;
use crate::flow::Gap;
use crate::recording::Recording;

/// Direct branches need no packets, so code that does not fit the trace can loop for ever.
const MOST_UNTRACED_STEPS: u32 = 4096;

enum Stop {
    End,
    Gap(Gap),
}

pub struct Decoder<'a> {
    recording: &'a Recording,
    setup: &'a Setup,
    segment: Segment,
    control: Control,
    pub code: Code,
    writer: Writer<'a>,
    resync: Option<Resync>,
    /// What comes before the next step.
    stop: Option<Stop>,
    tsc: u64,
    /// The segment started with tracing on, at an address that is yet to be told.
    is_beginning: bool,
    is_aborting: bool,
    last_gap: Gap,
    /// The timeslice, and the start of the mapping, that the gap under way last named as missing.
    missing: Option<(usize, Option<u64>)>,
    untraced_steps: u32,
    /// How many events there were when the last packet was used.
    vouched_for: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(
        recording: &'a Recording,
        setup: &'a Setup,
        timeslices: &'a Timeslices,
        segment: Segment,
        code: Code,
    ) -> Self {
        let time = match setup.is_timed {
            true => segment.time.unwrap_or(0),
            false => setup.time_of_copy(segment.reference),
        };
        let mut decoder = Self {
            recording,
            setup,
            control: Control::new(&setup.cpu, &segment.trace),
            segment,
            code,
            writer: Writer::new(recording, timeslices, time),
            resync: None,
            stop: None,
            tsc: 0,
            is_beginning: false,
            is_aborting: false,
            last_gap: Gap::Undecodable,
            missing: None,
            untraced_steps: 0,
            vouched_for: 0,
        };
        let started = decoder.control.start_at(0);
        decoder.is_beginning = started.is_ok() && decoder.control.at().is_some();
        decoder.stop = started.err().map(|it| decoder.stop_for(it));
        decoder
    }

    /// About that many events, and whether they are the last.
    pub fn decode(&mut self, events: usize) -> (Batch, bool) {
        self.vouched_for = 0;
        loop {
            match self.stop.take() {
                Some(Stop::End) => return (self.writer.take(), true),
                Some(Stop::Gap(gap)) => self.stop = self.recover(gap).err(),
                None => self.stop = self.step().err(),
            }
            if self.writer.len() >= events && self.untraced_steps == 0 && self.writer.can_pause() {
                return (self.writer.take(), false);
            }
        }
    }

    fn step(&mut self) -> Result<(), Stop> {
        if self.control.has_notice() {
            return self.take_notice();
        }
        let (at, stop) = (self.control.at(), self.control.next_stop());
        let Some(start) = at else {
            return Err(self.stop_for(stop.err().unwrap_or(Failure::Other)));
        };
        if !self.control.is_64_bit() {
            return Err(Stop::Gap(Gap::Undecodable));
        }
        self.arrive(start);
        let (stop, space) = (stop.map_err(|it| self.stop_for(it))?, self.writer.space);
        let Some(block) = self.code.block(self.recording, space, start, stop) else {
            let missing = Gap::MissingCode { address: start };
            let source = self.recording.source(space, start);
            return Err(Stop::Gap(source.map_or(missing, |_| Gap::Undecodable)));
        };
        let last = block.last;
        self.writer.run(start, block.end(), block.instructions);
        self.writer.ended_with(block.last_at, last);
        let left = self.control.leave(block);
        match last.branch {
            None => {}
            Some(_) if last.target.is_some() && !last.is_conditional => {
                self.count_untraced_step()?;
            }
            Some(_) => self.vouch(),
        }
        left.map_err(|it| self.stop_for(it))?;
        self.read_clock();
        Ok(())
    }

    fn arrive(&mut self, address: u64) {
        if std::mem::take(&mut self.is_beginning) {
            self.writer.begin_at(address);
        } else if let Place::At(_) = self.writer.place() {
            self.writer.arrive(address);
        } else {
            self.enter(address, false);
        }
    }

    fn enter(&mut self, address: u64, was_disabled: bool) {
        self.writer.look_for_task(address, was_disabled);
        self.writer.enter(address, self.setup.is_timed);
        self.missing = None;
    }

    fn vouch(&mut self) {
        (self.untraced_steps, self.vouched_for) = (0, self.writer.len());
    }

    fn count_untraced_step(&mut self) -> Result<(), Stop> {
        self.untraced_steps += 1;
        if self.untraced_steps < MOST_UNTRACED_STEPS {
            return Ok(());
        }
        self.writer.retract(self.vouched_for);
        Err(Stop::Gap(Gap::Undecodable))
    }

    fn take_notice(&mut self) -> Result<(), Stop> {
        let what = self.control.take_notice().map_err(|it| self.stop_for(it))?;
        if let What::Overflow { .. } = what {
            self.is_beginning = false;
            self.writer.gap(Gap::Overflow);
        }
        self.read_clock();
        match what {
            What::Enabled { to } => self.enter(to, true),
            // The task must be known before any of its code is read.
            What::Passing { at } if !matches!(self.writer.place(), Place::At(_)) => self.arrive(at),
            What::Disabled { at } => {
                at.into_iter().for_each(|at| self.arrive(at));
                self.writer.leave();
            }
            // An abort undoes calls, and the trace does not say which.
            What::Interrupt { at, to } if self.is_aborting => {
                self.arrive(at);
                self.writer.gap(Gap::NotRecorded);
                self.enter(to, false);
            }
            What::Interrupt { at, to } => {
                self.arrive(at);
                self.writer.interrupt(at, to);
            }
            What::Overflow { to } => to.into_iter().for_each(|to| self.enter(to, false)),
            _ => {}
        }
        if what != What::Other {
            self.is_aborting = what == What::TransactionAborted;
        }
        self.vouch();
        Ok(())
    }

    fn read_clock(&mut self) {
        let tsc = match &mut self.resync {
            Some(resync) => {
                resync.catch_up(self.control.offset());
                resync.tsc
            }
            None => self.control.tsc,
        };
        self.set_clock(tsc);
    }

    fn set_clock(&mut self, tsc: u64) {
        if tsc != 0
            && std::mem::replace(&mut self.tsc, tsc) != tsc
            && let Some(time) = self.setup.time(tsc, self.segment.reference)
        {
            self.writer.tick(time);
        }
    }

    fn stop_for(&self, failure: Failure) -> Stop {
        // Only what follows a header tells whether tracing is really on (erratum BDM70).
        let is_in_next_header = self.control.offset() > self.segment.length;
        match failure {
            Failure::End => Stop::End,
            _ if is_in_next_header && self.writer.place() == Place::Outside => Stop::End,
            Failure::CallNotSeen => Stop::Gap(self.last_gap),
            _ => Stop::Gap(Gap::Undecodable),
        }
    }

    /// Starts again at the next place where there is code.
    fn recover(&mut self, gap: Gap) -> Result<(), Stop> {
        (self.is_beginning, self.is_aborting, self.last_gap) = (false, false, gap);
        self.lose(gap);
        let from = self.control.offset();
        loop {
            let new = || Resync::new(&self.setup.cpu, self.segment.trace.clone());
            let resync = self.resync.get_or_insert_with(new);
            let (landmark, tsc, has_skipped) =
                (resync.landmark(from), resync.tsc, resync.has_skipped);
            self.set_clock(tsc);
            let started = match landmark.ok_or(Stop::End)? {
                Landmark::Psb(psb) => {
                    let started = self.control.start_at(psb);
                    if started.is_ok() && self.control.at().is_none() && !has_skipped {
                        self.writer.close_gap();
                    }
                    started
                }
                Landmark::Address {
                    address,
                    offset,
                    was_disabled,
                } => {
                    if was_disabled && !has_skipped {
                        self.writer.close_gap();
                    }
                    self.writer.look_for_task(address, was_disabled);
                    if self.recording.source(self.writer.space, address).is_none() {
                        self.lose(Gap::MissingCode { address });
                        continue;
                    }
                    self.control.start_within(offset, address)
                }
            };
            if started.is_ok() {
                self.resync.iter_mut().for_each(|it| it.has_skipped = false);
                self.vouch();
                return Ok(());
            }
            self.lose(Gap::Undecodable);
        }
    }

    /// Within one gap, an object that is missing is named once in a row.
    fn lose(&mut self, gap: Gap) {
        if let Gap::MissingCode { address } = gap {
            let mapping = self.recording.mapping(self.writer.space, address);
            let missing = Some((self.writer.timeslice, mapping.map(|it| it.start)));
            let is_open = matches!(self.writer.place(), Place::Lost(_));
            if std::mem::replace(&mut self.missing, missing) == missing && is_open {
                return;
            }
        }
        self.writer.gap(gap);
    }
}

//! Makes a profile of a recording's samples.

mod deferred;
mod losses;
mod stacks;
mod summary;

use std::io::Read;

use kflame_profile::{Metric, NodeId, Profile, Unit};
use rustc_hash::FxHashMap;

use self::deferred::{Deferred, Partial, Samples, Weight};
use self::losses::Losses;
use self::stacks::{Placed, Stack, Stacks, task_name};
use crate::error::Limit;
use crate::naming::Namer;
use crate::records::{DeferredChain, Events, Header, Link, Mode, Reader, Record, Sample};
use crate::records::{call_chain, in_time_order, kind};
use crate::sideband::Machine;
use crate::{Error, Opened, Options};

const NODES: Limit = Limit(1 << 25, "boxes in its call tree");
const VALUES: Limit = Limit(
    1 << 28,
    "values (two for each event and box of its call tree)",
);
const COUNTERS: Limit = Limit(1 << 23, "counters");

struct Converter {
    profile: Profile,
    machine: Machine,
    stacks: Stacks,
    losses: Losses,
    /// For each event, its metric `samples`, which `period` follows. A dummy has none.
    metrics: Vec<Option<usize>>,
    /// The last value read from each counter, by id and, if each task has its own, tid.
    totals: FxHashMap<(u64, u32), u64>,
    times: Option<(u64, u64)>,
    unreadable_samples: u64,
    unreadable_others: u64,
    has_trace: bool,
    deferred: Deferred,
    /// Samples whose deferred user stack never came.
    unmatched: u64,
    /// Of the sample at hand: its stack, and each event that it counts for, with the period.
    chain: Vec<Link>,
    periods: Vec<(usize, u64)>,
}

pub(crate) fn convert<R: Read>(mut reader: Reader<R>, options: &Options) -> Result<Opened, Error> {
    let mut converter = Converter {
        profile: Profile::new(Vec::new()),
        machine: Machine::new(&reader.header().features),
        stacks: Stacks::new(Namer::new(options)?),
        losses: Losses::default(),
        metrics: Vec::new(),
        totals: FxHashMap::default(),
        times: None,
        unreadable_samples: 0,
        unreadable_others: 0,
        has_trace: false,
        deferred: Deferred::default(),
        unmatched: 0,
        chain: Vec::new(),
        periods: Vec::new(),
    };
    in_time_order(&mut reader, |header, record| {
        converter.take(header, &record)
    })?;
    converter.deferred.abandon_all();
    converter.count_abandoned(reader.header())?;
    (converter.stacks).name_all(&mut converter.profile, &converter.machine, reader.header())?;
    converter.finish(reader.header(), reader.damage())
}

impl Converter {
    fn take(&mut self, header: &Header, record: &Record) -> Result<(), Error> {
        let mut is_sound = true;
        match record.kind {
            kind::SAMPLE => match Sample::parse(record, &header.events) {
                Some(sample) => self.take_sample(header, &sample)?,
                None => self.unreadable_samples += 1,
            },
            kind::LOST | kind::LOST_SAMPLES => {
                is_sound = self.losses.add(record, &header.events).is_some();
            }
            kind::THROTTLE => self.profile.accounting.throttled += 1,
            kind::AUXTRACE => self.has_trace = true,
            kind::CALLCHAIN_DEFERRED => {
                match DeferredChain::parse(record).zip(record.origin(&header.events)) {
                    Some((chain, origin)) => {
                        let [pid, tid] = [origin.pid, origin.tid].map(|it| it.unwrap_or(u32::MAX));
                        let waiting = self.deferred.arrive(tid, &chain);
                        self.count_joined(header, waiting, pid, &chain.links)?;
                    }
                    None => is_sound = false,
                }
            }
            _ => is_sound = self.machine.apply(record)?,
        }
        self.unreadable_others += u64::from(!is_sound);
        self.count_abandoned(header)
    }

    fn take_sample(&mut self, header: &Header, sample: &Sample) -> Result<(), Error> {
        self.add_metrics(&header.events);
        if let Some(time) = sample.time.filter(|&time| time != 0) {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        self.weigh(header, sample)?;
        let event = &header.events.attributes()[sample.event];
        if let Some(cookie) = call_chain(sample, event, &mut self.chain) {
            let Some(user) = self.deferred.stack(sample.tid, cookie) else {
                self.defer(sample, cookie);
                return Ok(());
            };
            self.chain
                .retain(|it| it.mode != Mode::User || user.is_empty());
            self.chain.extend(user);
        }
        let stack = Stack {
            task: &task_name(&self.machine, sample.tid),
            pid: sample.pid,
            outer: &self.chain,
            inner: &[],
        };
        let node = (self.stacks).node(&mut self.profile, &self.machine, header, stack)?;
        while let Some((event, period)) = self.periods.pop() {
            self.count(node, event, Weight { samples: 1, period });
        }
        self.check_size()
    }

    /// Fills in `periods`.
    fn weigh(&mut self, header: &Header, sample: &Sample) -> Result<(), Error> {
        let Some(counters) = sample.counters() else {
            self.periods.push((sample.event, sample.period));
            return Ok(());
        };
        // As in perf, each counter that has moved has a sample, weighed by how far it moved.
        let is_per_task = header.events.attributes()[sample.event].is_inherited();
        let task = if is_per_task { sample.tid } else { 0 };
        for (id, total) in counters {
            let Some(event) = header.events.index_of(id) else {
                self.unreadable_samples += 1;
                continue;
            };
            let before = self.totals.insert((id, task), total).unwrap_or(0);
            if total != before {
                // A lower total is that of a new task with an old tid.
                (self.periods).push((event, total.checked_sub(before).unwrap_or(total)));
            }
        }
        COUNTERS.check(self.totals.len() as u64)
    }

    fn defer(&mut self, sample: &Sample, cookie: u64) {
        let place = |&link: &Link| Placed::new(&self.machine, sample.pid, link);
        for (event, period) in self.periods.drain(..) {
            let partial = Partial {
                event,
                task: task_name(&self.machine, sample.tid).into(),
                links: self.chain.iter().map(place).collect(),
            };
            self.deferred.wait(sample.tid, cookie, partial, period);
        }
    }

    fn count_joined(
        &mut self,
        header: &Header,
        samples: Samples,
        pid: u32,
        user: &[Link],
    ) -> Result<(), Error> {
        for (sample, weight) in samples {
            // The user stack begins with the address of a sample in user space.
            let is_repeated = |it: &Placed| it.link.mode == Mode::User && !user.is_empty();
            let stack = Stack {
                task: &sample.task,
                pid,
                outer: user,
                inner: sample.links.split(is_repeated).next().unwrap_or_default(),
            };
            let node = (self.stacks).node(&mut self.profile, &self.machine, header, stack)?;
            self.count(node, sample.event, weight);
            self.check_size()?;
        }
        Ok(())
    }

    fn count_abandoned(&mut self, header: &Header) -> Result<(), Error> {
        while let Some(samples) = self.deferred.abandoned.pop() {
            self.unmatched += samples.values().map(|it| it.samples).sum::<u64>();
            self.count_joined(header, samples, u32::MAX, &[])?;
        }
        Ok(())
    }

    fn count(&mut self, node: NodeId, event: usize, weight: Weight) {
        if let Some(samples) = self.metrics[event] {
            self.profile.add(node, samples, weight.samples);
            self.profile.add(node, samples + 1, weight.period);
            self.profile.accounting.counted += weight.samples;
        }
    }

    fn check_size(&self) -> Result<(), Error> {
        let nodes = self.profile.nodes().len() as u64;
        NODES.check(nodes)?;
        VALUES.check(nodes * self.profile.metrics().len() as u64)
    }

    /// Their events are named last, since in pipe mode a name may come at any time.
    fn add_metrics(&mut self, events: &Events) {
        for event in &events.attributes()[self.metrics.len()..] {
            self.metrics.push((!event.is_dummy()).then(|| {
                let unit = match event.counts_nanoseconds() {
                    true => Unit::Nanoseconds,
                    false => Unit::Count,
                };
                let samples = self.profile.add_metric(Metric::count("samples"));
                self.profile.add_metric(Metric::new("period", unit));
                samples
            }));
        }
    }
}

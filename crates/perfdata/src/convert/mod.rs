//! Makes a profile of a recording's samples.

mod losses;
mod stacks;
mod summary;

use std::io::Read;

use kflame_profile::{Metric, NodeId, Profile, Unit};
use rustc_hash::FxHashMap;

use self::losses::Losses;
use self::stacks::Stacks;
use crate::error::Limit;
use crate::naming::Namer;
use crate::records::{Events, Header, Reader, Record, Sample, in_time_order, kind};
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
    has_deferred_stacks: bool,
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
        has_deferred_stacks: false,
    };
    in_time_order(&mut reader, |header, record| {
        converter.take(header, &record)
    })?;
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
            kind::CALLCHAIN_DEFERRED => self.has_deferred_stacks = true,
            _ => is_sound = self.machine.apply(record)?,
        }
        self.unreadable_others += u64::from(!is_sound);
        Ok(())
    }

    fn take_sample(&mut self, header: &Header, sample: &Sample) -> Result<(), Error> {
        self.add_metrics(&header.events);
        if let Some(time) = sample.time.filter(|&time| time != 0) {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        let node = (self.stacks).node(&mut self.profile, &self.machine, header, sample)?;
        let nodes = self.profile.nodes().len() as u64;
        NODES.check(nodes)?;
        VALUES.check(nodes * self.profile.metrics().len() as u64)?;

        let Some(counters) = sample.counters() else {
            self.count(node, sample.event, sample.period);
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
                self.count(node, event, total.checked_sub(before).unwrap_or(total));
            }
        }
        COUNTERS.check(self.totals.len() as u64)
    }

    fn count(&mut self, node: NodeId, event: usize, period: u64) {
        if let Some(samples) = self.metrics[event] {
            self.profile.add(node, samples, 1);
            self.profile.add(node, samples + 1, period);
            self.profile.accounting.counted += 1;
        }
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

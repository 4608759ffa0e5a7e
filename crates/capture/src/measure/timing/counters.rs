//! Opens each counter on every CPU, for the programs to read.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;

use libbpf_rs::MapCore;

use crate::bpf::types::timing_limit;
use crate::bpf::{Loaded, update_unpreempted};
use crate::counter::{Counter, open_on_cpu};
use crate::descriptors;
use crate::error::{During, Error};
use crate::hotplug::{Hotplug, enabled_and_running, is_offline, is_online, read_with_times};

const MAP: &str = "perf_counters";
const PER_CPU: usize = timing_limit::MAX_PERF_COUNTERS.0 as usize;

pub(super) struct PerfCounters {
    /// Each counter, with its events by CPU. A clock has none.
    counters: Vec<(Counter, BTreeMap<usize, File>)>,
    hotplug: Hotplug,
}

impl PerfCounters {
    pub fn open(object: &Loaded, counters: &[Counter]) -> Result<Self, Error> {
        let cpus = match counters.iter().all(Counter::is_clock) {
            true => 0,
            false => object.map(MAP).max_entries() as usize / PER_CPU,
        };
        descriptors::allow_more(cpus * (PER_CPU + 1));
        let without_events = |counter: &Counter| (counter.clone(), BTreeMap::new());
        let mut all = Self {
            counters: counters.iter().map(without_events).collect(),
            hotplug: Hotplug::watch(cpus),
        };
        (0..cpus).try_for_each(|cpu| all.open_on(object, cpu))?;
        Ok(all)
    }

    /// Opens the counters anew on each CPU that has come online.
    pub fn follow_cpus(&mut self, object: &Loaded) -> Result<(), Error> {
        let arrivals = self.hotplug.arrivals().into_iter();
        let opened: Vec<_> = arrivals.map(|cpu| self.open_on(object, cpu)).collect();
        opened.into_iter().collect()
    }

    pub fn warning(&self) -> Option<String> {
        self.hotplug
            .warning("what --counters would have counted there")
    }

    fn open_on(&mut self, object: &Loaded, cpu: usize) -> Result<(), Error> {
        let by_perf = self.counters.iter_mut().filter(|it| !it.0.is_clock());
        for (position, (counter, events)) in by_perf.enumerate() {
            let event = match open_on_cpu(&mut read_with_times(counter.attribute()), cpu) {
                Err(error) if is_offline(&error) && !is_online(cpu) => {
                    continue;
                }
                opened => opened.map_err(|error| counter.unavailable(&error))?,
            };
            let index = (cpu * PER_CPU + position) as u32;
            let stored = update_unpreempted(&object.map(MAP), index, event.as_raw_fd() as u32);
            stored.during("hand a counter to the programs")?;
            events.insert(cpu, event.into());
        }
        Ok(())
    }

    /// For each counter, the share of the time that it was on the PMU.
    pub fn running_shares(&self) -> Vec<f64> {
        let share = |(_, events): &(_, BTreeMap<_, File>)| {
            let times = events.values().filter_map(enabled_and_running);
            match times.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1)) {
                (0, _) => 1.0,
                (enabled, running) => running as f64 / enabled as f64,
            }
        };
        self.counters.iter().map(share).collect()
    }
}

//! The sampling events of every CPU, as CPUs come and go.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use libbpf_rs::libbpf_sys as sys;

use super::schedule::{jittered_timers, random_fraction};
use super::trigger::Trigger;
use crate::descriptors;
use crate::hotplug::{Hotplug, is_offline};

pub(super) enum Periods {
    Fixed(u64),
    Jittered { hertz: u32 },
}

pub(super) struct Triggers {
    attribute: sys::perf_event_attr,
    periods: Periods,
    program: OwnedFd,
    by_cpu: BTreeMap<usize, Vec<Trigger>>,
    hotplug: Hotplug,
    /// Those of the triggers that have been replaced.
    past_throttlings: u64,
}

impl Triggers {
    /// They start disabled.
    pub fn open(
        attribute: sys::perf_event_attr,
        periods: Periods,
        program: OwnedFd,
        possible_cpus: usize,
    ) -> io::Result<Self> {
        descriptors::allow_more(possible_cpus * (periods.draw().len() + 1));
        let mut triggers = Self {
            attribute,
            periods,
            program,
            by_cpu: BTreeMap::new(),
            hotplug: Hotplug::watch(possible_cpus),
            past_throttlings: 0,
        };
        (0..possible_cpus).try_for_each(|cpu| triggers.open_on(cpu))?;
        match triggers.cpus() {
            0 => Err(io::Error::from_raw_os_error(libc::ENODEV)),
            _ => Ok(triggers),
        }
    }

    pub fn cpus(&self) -> usize {
        self.by_cpu.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Trigger> {
        self.by_cpu.values().flatten()
    }

    /// Starts sampling on each CPU that has come online.
    pub fn follow_cpus(&mut self) -> io::Result<()> {
        let arrivals = self.hotplug.arrivals().into_iter();
        let start = |cpu| {
            self.open_on(cpu)?;
            let mut opened = self.by_cpu.get(&cpu).into_iter().flatten();
            opened.try_for_each(|trigger| trigger.set_enabled(true))
        };
        let started: Vec<_> = arrivals.map(start).collect();
        started.into_iter().collect()
    }

    pub fn warning(&self) -> Option<String> {
        self.hotplug.warning("the samples there")
    }

    pub fn throttlings(&self) -> u64 {
        self.past_throttlings + self.iter().map(Trigger::throttlings).sum::<u64>()
    }

    fn open_on(&mut self, cpu: usize) -> io::Result<()> {
        let open = |period| Trigger::open(self.attribute, cpu, period, &self.program);
        let opened = match self.periods.draw().into_iter().map(open).collect() {
            Ok(opened) => opened,
            Err(error) if is_offline(&error) => return Ok(()),
            Err(error) => return Err(error),
        };
        let replaced = self.by_cpu.insert(cpu, opened).unwrap_or_default();
        self.past_throttlings += replaced.iter().map(Trigger::throttlings).sum::<u64>();
        Ok(())
    }
}

impl Periods {
    /// For one CPU.
    fn draw(&self) -> Vec<u64> {
        match *self {
            Self::Fixed(period) => vec![period],
            Self::Jittered { hertz } => jittered_timers(hertz, random_fraction),
        }
    }
}

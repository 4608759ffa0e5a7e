//! Samples kernel stacks into perf's own rings. The kernel runs no sampling program while a kprobe,
//! tracepoint or perf event program is running, so only this can see those.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use libbpf_rs::libbpf_sys::{self as sys, perf_event_mmap_page as ControlPage};

use super::schedule::{jittered_timers, random_fraction};
use super::trigger::{IOC_DISABLE, IOC_ENABLE, control};
use super::unsampled_cpu;
use crate::bpf::{Mapping, page_size};
use crate::counter::{open_on_cpu, software_event};
use crate::descriptors;
use crate::error::{During, Error};
use crate::hotplug::{Hotplug, is_offline};

const IOC_SET_OUTPUT: u32 = 0x2405;
const RING_BYTES: usize = 256 << 10;
/// Looking interrupts every CPU, so it is not done at each drain.
const LOOK_FOR_CPUS_EVERY: Duration = Duration::from_millis(250);
/// From here up, a word of a call chain says whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;

const HAS_LINK_REGISTER: bool = cfg!(target_arch = "aarch64");
const LINK_REGISTER: u32 = 30;
/// Set in every address of kernel code. A pointer's signature overwrites them.
const SIGNATURE_BITS: u64 = 0xffff << 48;

/// One sample's kernel stack.
pub struct Chain {
    addresses: Vec<u64>,
    link_register: Option<u64>,
}

impl Chain {
    /// Innermost first. One in user mode has none.
    ///
    /// The caller of a function that has pushed no frame is only in the link register, which may
    /// also be stale. `is_caller` judges it, given the sampled address and one within that call.
    pub fn addresses(mut self, is_caller: impl Fn(u64, u64) -> bool) -> Vec<u64> {
        if let (Some(&sampled), Some(link)) = (self.addresses.first(), self.link_register) {
            let link = link | SIGNATURE_BITS;
            if self.addresses.get(1) != Some(&link) && is_caller(sampled, link - 1) {
                self.addresses.insert(1, link);
            }
        }
        self.addresses
    }
}

/// It must be drained several times a second.
pub struct ChainSampler {
    hertz: u32,
    by_cpu: BTreeMap<usize, Timers>,
    /// Those of CPUs that have been offline, until their last samples have been read.
    replaced: Vec<Timers>,
    hotplug: Hotplug,
    /// `None` once it has stopped.
    next_look: Option<Instant>,
    /// The first failure to take up a CPU.
    failure: Option<io::Error>,
    /// What the rings have said of their losses.
    lost_by_records: u64,
    /// A ring tells of a loss only with its next record, so the events are asked at the end.
    lost_by_events: u64,
    pub throttled: u64,
}

impl ChainSampler {
    pub fn start(hertz: u32) -> Result<Self, Error> {
        let cpus = libbpf_rs::num_possible_cpus().during("count the CPUs")?;
        let mut sampler = Self {
            hertz,
            by_cpu: BTreeMap::new(),
            replaced: Vec::new(),
            hotplug: Hotplug::watch(cpus),
            next_look: Some(Instant::now() + LOOK_FOR_CPUS_EVERY),
            failure: None,
            lost_by_records: 0,
            lost_by_events: 0,
            throttled: 0,
        };
        let opened = (0..cpus).try_for_each(|cpu| sampler.open_on(cpu));
        opened.during("open the sampling timers")?;
        let started = sampler.by_cpu.values().try_for_each(Timers::start);
        started.during("start sampling")?;
        Ok(sampler)
    }

    pub fn stop(&mut self) {
        self.by_cpu.values().for_each(Timers::stop);
        self.lost_by_events = self.by_cpu.values().map(Timers::lost).sum();
        self.next_look = None;
        // For the warning.
        self.hotplug.arrivals();
    }

    pub fn lost(&self) -> u64 {
        self.lost_by_records.max(self.lost_by_events)
    }

    pub fn drain(&mut self) -> Vec<Chain> {
        if self.next_look.is_some_and(|it| it <= Instant::now()) {
            self.follow_cpus();
            self.next_look = Some(Instant::now() + LOOK_FOR_CPUS_EVERY);
        }
        let (mut chains, data) = (Vec::new(), page_size());
        let replaced = std::mem::take(&mut self.replaced);
        for Timers { ring, .. } in replaced.iter().chain(self.by_cpu.values()) {
            let head = ring.u64(offset_of!(ControlPage, data_head)).load(Acquire);
            let tail = ring.u64(offset_of!(ControlPage, data_tail));
            let mut start = tail.load(Relaxed);
            while start < head {
                let place = |offset: usize| data + (start as usize + offset) % RING_BYTES;
                let word = |index: usize| ring.u64(place(8 * index)).load(Relaxed);
                let bytes = ring.u16(place(6)).load(Relaxed).max(8);
                match ring.u32(place(0)).load(Relaxed) {
                    sys::PERF_RECORD_SAMPLE => {
                        // The chain's length and the chain, then the registers' ABI and their values.
                        let (end, words) = (2 + word(1) as usize, usize::from(bytes) / 8);
                        let chain = (2..end.min(words)).map(word);
                        chains.push(Chain {
                            addresses: chain.filter(|&it| it < FIRST_MARKER).collect(),
                            link_register: (end + 1 < words).then(|| word(end + 1)),
                        });
                    }
                    sys::PERF_RECORD_LOST => self.lost_by_records += word(2),
                    sys::PERF_RECORD_THROTTLE => self.throttled += 1,
                    _ => {}
                }
                start += u64::from(bytes);
            }
            tail.store(head, Release);
        }
        chains
    }

    /// What the samples lack because CPUs came and went.
    pub fn warnings(&self) -> Vec<String> {
        let gap = self.hotplug.changes().map(|changes| {
            format!(
                "{changes}, so the result lacks the samples there for about {} ms after each arrival",
                LOOK_FOR_CPUS_EVERY.as_millis()
            )
        });
        let failure = self.failure.as_ref().map(unsampled_cpu);
        gap.into_iter().chain(failure).collect()
    }

    fn follow_cpus(&mut self) {
        for cpu in self.hotplug.arrivals() {
            let opened = self.open_on(cpu);
            let started = opened.and_then(|()| self.by_cpu.get(&cpu).map_or(Ok(()), Timers::start));
            self.failure = self.failure.take().or(started.err());
        }
    }

    fn open_on(&mut self, cpu: usize) -> io::Result<()> {
        match Timers::open(cpu, self.hertz) {
            Ok(timers) => self.replaced.extend(self.by_cpu.insert(cpu, timers)),
            Err(error) if is_offline(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// The timers of one CPU, and the ring that they share.
struct Timers {
    events: Vec<OwnedFd>,
    ring: Mapping,
}

impl Timers {
    /// They start disabled.
    fn open(cpu: usize, hertz: u32) -> io::Result<Self> {
        let open = |period| {
            let mut attribute = software_event(sys::PERF_COUNT_SW_CPU_CLOCK);
            attribute.sample_type = sys::PERF_SAMPLE_CALLCHAIN.into();
            if HAS_LINK_REGISTER {
                attribute.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_INTR);
                attribute.sample_regs_intr = 1 << LINK_REGISTER;
            }
            attribute.__bindgen_anon_1.sample_period = period;
            attribute.read_format = sys::PERF_FORMAT_LOST.into();
            attribute.set_disabled(1);
            attribute.set_exclude_callchain_user(1);
            open_on_cpu(&mut attribute, cpu)
        };
        let periods = jittered_timers(hertz, random_fraction).into_iter();
        let events: Vec<_> = periods.map(open).collect::<Result<_, _>>()?;
        let owner = &events[0];
        descriptors::allow_next_after(owner);
        let ring = Mapping::writable(owner.as_fd(), page_size() + RING_BYTES)?;
        for event in &events[1..] {
            control(event, IOC_SET_OUTPUT, owner.as_raw_fd())?;
        }
        Ok(Self { events, ring })
    }

    fn start(&self) -> io::Result<()> {
        (self.events.iter()).try_for_each(|event| control(event, IOC_ENABLE, 0))
    }

    fn lost(&self) -> u64 {
        let of = |event: &OwnedFd| {
            let mut count_and_lost = [[0; 8]; 2];
            let mut event = File::from(event.try_clone().ok()?);
            event.read_exact(count_and_lost.as_flattened_mut()).ok()?;
            Some(u64::from_ne_bytes(count_and_lost[1]))
        };
        self.events.iter().filter_map(of).sum()
    }

    fn stop(&self) {
        for event in &self.events {
            // One that stays on only fills a ring that nobody reads.
            let _ = control(event, IOC_DISABLE, 0);
        }
    }
}

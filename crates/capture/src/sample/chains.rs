//! Samples kernel stacks into perf's own rings. The kernel runs no sampling program while a kprobe,
//! tracepoint or perf event program is running, so only this can see those.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libbpf_rs::libbpf_sys::{self as sys, perf_event_mmap_page as ControlPage};

use super::schedule::{jittered_timers, random_fraction};
use super::trigger::{IOC_DISABLE, IOC_ENABLE, control};
use crate::bpf::{Mapping, page_size};
use crate::counter::open_on_cpu;
use crate::descriptors;
use crate::error::{During, Error};

const IOC_SET_OUTPUT: u32 = 0x2405;
const RING_BYTES: usize = 256 << 10;
/// From here up, a word of a call chain says whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;

/// It must be drained several times a second.
pub struct ChainSampler {
    events: Vec<OwnedFd>,
    rings: Vec<Mapping>,
    pub lost: u64,
    pub throttled: u64,
}

impl ChainSampler {
    pub fn start(hertz: u32) -> Result<Self, Error> {
        let mut sampler = Self {
            events: Vec::new(),
            rings: Vec::new(),
            lost: 0,
            throttled: 0,
        };
        for cpu in 0..libbpf_rs::num_possible_cpus().during("count the CPUs")? {
            match sampler.open(cpu, hertz) {
                // The CPU is offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                other => other.during("open the sampling timers")?,
            }
        }
        for event in &sampler.events {
            control(event, IOC_ENABLE, 0).during("start sampling")?;
        }
        Ok(sampler)
    }

    /// The timers of one CPU share a ring.
    fn open(&mut self, cpu: usize, hertz: u32) -> io::Result<()> {
        let (first, periods) = (self.events.len(), jittered_timers(hertz, random_fraction));
        descriptors::allow_more(periods.len());
        for period in periods {
            let mut attribute = sys::perf_event_attr {
                type_: sys::PERF_TYPE_SOFTWARE,
                config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
                sample_type: sys::PERF_SAMPLE_CALLCHAIN.into(),
                ..Default::default()
            };
            attribute.__bindgen_anon_1.sample_period = period;
            attribute.set_disabled(1);
            attribute.set_exclude_callchain_user(1);
            let event = open_on_cpu(&mut attribute, cpu)?;
            match self.events.get(first) {
                Some(owner) => control(&event, IOC_SET_OUTPUT, owner.as_raw_fd())?,
                None => {
                    (self.rings).push(Mapping::of_map(event.as_fd(), page_size() + RING_BYTES)?)
                }
            }
            self.events.push(event);
        }
        Ok(())
    }

    pub fn stop(&self) {
        for event in &self.events {
            // One that stays on only fills a ring that nobody reads.
            let _ = control(event, IOC_DISABLE, 0);
        }
    }

    /// Each new sample's addresses, innermost first. One in user mode has none.
    pub fn drain(&mut self) -> Vec<Vec<u64>> {
        let (mut chains, data) = (Vec::new(), page_size());
        for ring in &self.rings {
            let head = ring.u64(offset_of!(ControlPage, data_head)).load(Acquire);
            let tail = ring.u64(offset_of!(ControlPage, data_tail));
            let mut start = tail.load(Relaxed);
            while start < head {
                let place = |offset: usize| data + (start as usize + offset) % RING_BYTES;
                let word = |index: usize| ring.u64(place(8 * index)).load(Relaxed);
                let bytes = ring.u16(place(6)).load(Relaxed).max(8);
                match ring.u32(place(0)).load(Relaxed) {
                    sys::PERF_RECORD_SAMPLE => {
                        let words = (2..usize::from(bytes) / 8).map(word);
                        chains.push(words.filter(|&it| it < FIRST_MARKER).collect());
                    }
                    sys::PERF_RECORD_LOST => self.lost += word(2),
                    sys::PERF_RECORD_THROTTLE => self.throttled += 1,
                    _ => {}
                }
                start += u64::from(bytes);
            }
            tail.store(head, Release);
        }
        chains
    }
}

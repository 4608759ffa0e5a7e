//! Reads what the timing programs have summed.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use libbpf_rs::{MapCore, MapFlags};

use super::{MEASURES, WALL};
use crate::bpf::types::{histogram_key, node_stats, open_call, thread, timing_limit};
use crate::bpf::{Loaded, Mapping, Plain};
use crate::error::Error;

const WORD: usize = size_of::<u64>();

/// The figures of every node on every CPU.
pub(super) struct Figures {
    memory: Mapping,
    pub nodes: usize,
    cpus: usize,
}

impl Figures {
    pub fn new(object: &Loaded, nodes: usize) -> Result<Self, Error> {
        Ok(Self {
            memory: object.mapping("node_stats")?,
            nodes,
            cpus: object.map("node_stats").max_entries() as usize / nodes,
        })
    }

    /// Over all CPUs.
    pub fn of(&self, node: u32) -> node_stats {
        let mut all = node_stats::default();
        for cpu in 0..self.cpus {
            let start = (cpu * self.nodes + node as usize) * size_of::<node_stats>();
            let word = |field, index| self.memory.u64(start + field + index * WORD).load(Relaxed);
            all.calls += word(offset_of!(node_stats, calls), 0);
            for measure in 0..MEASURES {
                all.own[measure] += word(offset_of!(node_stats, own), measure);
                all.sum[measure] += word(offset_of!(node_stats, sum), measure);
                all.max[measure] = all.max[measure].max(word(offset_of!(node_stats, max), measure));
            }
        }
        all
    }
}

/// The clock that the programs read.
pub(super) fn now_ns() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it is given a valid struct.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// For each task that is still inside a call: its node, and the time not yet charged to that.
pub(super) fn open_calls(object: &Loaded, until_ns: u64) -> Result<Vec<(u32, u64)>, Error> {
    let threads = object.mapping("threads")?;
    let open = |slot: usize| {
        let start = slot * size_of::<thread>();
        let field = |offset| threads.u32(start + offset).load(Relaxed);
        let innermost = (field(offset_of!(thread, depth)) as usize).checked_sub(1)?;
        let call = offset_of!(thread, calls) + innermost * size_of::<open_call>();
        let hook_and_level = field(call + offset_of!(open_call, hook)).to_ne_bytes();
        // A call that is open in an interrupt has most likely returned unseen.
        let is_in_task =
            hook_and_level[offset_of!(open_call, level) - offset_of!(open_call, hook)] == 0;
        let resumed = threads
            .u64(start + offset_of!(thread, resumed) + WALL * WORD)
            .load(Relaxed);
        is_in_task.then(|| {
            (
                field(offset_of!(thread, node)),
                until_ns.saturating_sub(resumed),
            )
        })
    };
    Ok((0..timing_limit::THREAD_SLOTS.0 as usize)
        .filter_map(open)
        .collect())
}

pub(super) fn histograms(object: &Loaded) -> Vec<(histogram_key, u64)> {
    let map = object.map("histograms");
    let entry = |key: Vec<u8>| {
        let count = map.lookup(&key, MapFlags::ANY).ok()??;
        Some((histogram_key::split_from(&key)?.0, first_word(&count)?))
    };
    map.keys().filter_map(entry).collect()
}

pub(super) fn histograms_are_full(object: &Loaded) -> bool {
    let map = object.map("histograms");
    map.keys().count() >= map.max_entries() as usize
}

pub(super) fn probe_ns(object: &Loaded) -> u64 {
    let by_cpu = object
        .map("timing_books")
        .lookup_percpu(&0u32.to_ne_bytes(), MapFlags::ANY);
    let by_cpu = by_cpu.ok().flatten().unwrap_or_default();
    by_cpu.iter().filter_map(|books| first_word(books)).sum()
}

fn first_word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_ne_bytes)
}

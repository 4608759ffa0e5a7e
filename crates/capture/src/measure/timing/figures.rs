//! Reads what the timing programs have summed.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use libbpf_rs::MapCore;

use super::{MEASURES, WALL};
use crate::bpf::types::{limit, node_stats, open_call, thread};
use crate::bpf::{Loaded, Mapping};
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
    Ok((0..limit::THREAD_SLOTS.0 as usize)
        .filter_map(open)
        .collect())
}

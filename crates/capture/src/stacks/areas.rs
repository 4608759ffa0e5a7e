//! Each CPU's stats and stack counters, read in place.

use std::hash::{BuildHasher, RandomState};
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use crate::bpf::Mapping;
use crate::bpf::types::{column, cpu_area, stats};

/// Counters for all CPUs together take at most this much, or twice that with more columns, down to the fewest that are of use.
const COUNTER_BUDGET_BYTES: usize = 16 << 20;
const FEWEST_COUNTERS: usize = 1 << 13;
const MOST_COUNTERS: usize = 96 << 10;
/// Two cache lines, since CPUs fetch them in pairs.
const AREA_ALIGNMENT: usize = 128;

pub(crate) struct CpuAreas {
    memory: Mapping,
    cpus: usize,
    area_bytes: usize,
    counters: usize,
}

impl CpuAreas {
    pub fn counters_for(cpus: usize, columns: usize) -> usize {
        (COUNTER_BUDGET_BYTES / size_of::<u64>() / cpus / columns.div_ceil(2))
            .clamp(FEWEST_COUNTERS, MOST_COUNTERS)
    }

    pub fn area_bytes(words: usize) -> usize {
        (size_of::<cpu_area>() + words * size_of::<u64>()).next_multiple_of(AREA_ALIGNMENT)
    }

    pub fn new(memory: Mapping, cpus: usize, counters: usize, columns: usize) -> Self {
        let areas = Self {
            memory,
            cpus,
            area_bytes: Self::area_bytes(counters * columns),
            counters,
        };
        let seeds = RandomState::new();
        for area in areas.starts(offset_of!(cpu_area, random)) {
            areas.memory.u64(area).store(seeds.hash_one(area), Relaxed);
        }
        areas
    }

    pub fn stats(&self) -> stats {
        let sum = |field| self.sum(offset_of!(cpu_area, stats) + field);
        stats {
            hits: sum(offset_of!(stats, hits)),
            lost: std::array::from_fn(|cause| {
                sum(offset_of!(stats, lost) + cause * size_of::<u64>())
            }),
            skipped: sum(offset_of!(stats, skipped)),
            reentered: sum(offset_of!(stats, reentered)),
            unmatched_returns: sum(offset_of!(stats, unmatched_returns)),
            unarmed: sum(offset_of!(stats, unarmed)),
            too_deep: sum(offset_of!(stats, too_deep)),
            probe_ns: sum(offset_of!(stats, probe_ns)),
            trampoline_ns: sum(offset_of!(stats, trampoline_ns)),
            failed_reads: sum(offset_of!(stats, failed_reads)),
            unwound: sum(offset_of!(stats, unwound)),
            audited: sum(offset_of!(stats, audited)),
            audit_mismatches: sum(offset_of!(stats, audit_mismatches)),
            lost_queuers: sum(offset_of!(stats, lost_queuers)),
            negative_weights: sum(offset_of!(stats, negative_weights)),
            unmatched_ends: sum(offset_of!(stats, unmatched_ends)),
            begun_twice: sum(offset_of!(stats, begun_twice)),
            rescued: sum(offset_of!(stats, rescued)),
        }
    }

    /// What each CPU has for a stack.
    pub fn column(&self, id: u32, which: column) -> impl Iterator<Item = u64> {
        let word = which.0 as usize * self.counters + id as usize;
        self.words(size_of::<cpu_area>() + word * size_of::<u64>())
    }

    pub fn total(&self, id: u32, which: column) -> u64 {
        self.column(id, which).fold(0, u64::wrapping_add)
    }

    fn sum(&self, offset: usize) -> u64 {
        self.words(offset).sum()
    }

    fn words(&self, offset: usize) -> impl Iterator<Item = u64> {
        self.starts(offset)
            .map(|at| self.memory.u64(at).load(Relaxed))
    }

    /// That offset in every CPU's area.
    fn starts(&self, offset: usize) -> impl Iterator<Item = usize> {
        (0..self.cpus).map(move |cpu| cpu * self.area_bytes + offset)
    }
}

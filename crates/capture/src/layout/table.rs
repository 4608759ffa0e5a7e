//! The memory that the programs walk.
//!
//! They read while this writes. So a step is written whole in fresh memory and then published
//! with one store, and memory is reused only in a later generation.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::lesson::WORD;
use crate::bpf::types::{edge, layout_root, limit, step};
use crate::bpf::{Mapping, Plain};

const MULTIPLIERS_TRIED: u32 = 200;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TableFull;

/// Gives each of a step's words an edge of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct EdgeHash {
    multiplier: u32,
    mask: u32,
}

impl EdgeHash {
    pub fn separates(self, words: &[u64]) -> bool {
        let mut taken = vec![false; self.mask as usize + 1];
        let mut places = words.iter().map(|&word| self.place(word));
        places.all(|place| !std::mem::replace(&mut taken[place], true))
    }

    pub fn perfect_for(words: &[u64]) -> Option<Self> {
        let smallest = words.len().next_power_of_two() as u32;
        let sizes = std::iter::successors(Some(smallest), |size| Some(size * 2));
        sizes
            .take_while(|&size| size <= limit::MAX_EDGES.0)
            .flat_map(|size| {
                (1..=MULTIPLIERS_TRIED).map(move |attempt| Self {
                    multiplier: attempt.wrapping_mul(0x9E37_79B9) | 1,
                    mask: size - 1,
                })
            })
            .find(|hash| hash.separates(words))
    }

    fn place(self, word: u64) -> usize {
        ((word as u32).wrapping_mul(self.multiplier) >> 16 & self.mask) as usize
    }
}

pub(super) struct Table {
    pub(super) memory: Mapping,
    used_bytes: usize,
    generation: u32,
}

impl Table {
    pub fn bytes(hooks: usize) -> usize {
        limit::LAYOUT_ROOTS_OFFSET.0 as usize + hooks * size_of::<layout_root>()
    }

    pub fn new(memory: Mapping) -> Self {
        Self {
            memory,
            used_bytes: 0,
            generation: 0,
        }
    }

    /// The programs must already be in the new generation.
    pub fn clear(&mut self, generation: u32) {
        (self.used_bytes, self.generation) = (0, generation);
    }

    /// Writes a step with empty edges where nothing points yet, and returns its offset.
    pub fn append(&mut self, mut step: step, hash: EdgeHash) -> Result<usize, TableFull> {
        (step.multiplier, step.edge_mask) = (hash.multiplier, hash.mask);
        let start = self.used_bytes;
        let end = start + size_of::<step>() + (hash.mask as usize + 1) * size_of::<edge>();
        if end > limit::LAYOUT_TABLE_BYTES.0 as usize {
            return Err(TableFull);
        }
        let (words, _) = step.as_bytes().as_chunks();
        let mut words = words.iter().copied().map(u64::from_ne_bytes);
        for offset in (start..end).step_by(WORD as usize) {
            let word = words.next().unwrap_or(0);
            self.memory.u64(offset).store(word, Relaxed);
        }
        self.used_bytes = end;
        Ok(start)
    }

    pub fn step_at(&self, offset: usize) -> step {
        let words = (offset..offset + size_of::<step>()).step_by(WORD as usize);
        let words = words.map(|at| self.memory.u64(at).load(Relaxed));
        let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
        step::split_from(&bytes).map_or_else(step::default, |(step, _)| step)
    }

    pub fn set_first_edge(&self, step: usize, target: usize) {
        let next = self.memory.u32(step + offset_of!(step, next));
        next.store(target as u32, Release);
    }

    pub fn set_edge(&self, step: usize, hash: EdgeHash, word: u64, target: usize) {
        let edge = step + size_of::<step>() + hash.place(word) * size_of::<edge>();
        let next = self.memory.u64(edge + offset_of!(edge, next));
        next.store(target as u64, Release);
        let known = self.memory.u64(edge + offset_of!(edge, word));
        known.store(word, Release);
    }

    pub fn set_root(&self, hook: u32, target: usize) {
        let root = layout_root {
            step: target as u32,
            generation: self.generation,
        };
        let word = u64::from(root.generation) << 32 | u64::from(root.step);
        self.memory
            .u64(Self::bytes(hook as usize))
            .store(word, Release);
    }
}

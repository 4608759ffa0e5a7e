//! The memory that the programs walk.
//!
//! They read while this writes. So an entry is written whole in fresh memory and then published
//! with one store, and memory is reused only in a later generation.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::lesson::WORD;
use crate::bpf::types::{check, edge, layout_root, limit, peek, turn, turn_op};
use crate::bpf::{Mapping, Plain};

/// Multipliers to try for a fork before it doubles, and once it cannot.
const TRIES: u32 = 16;
const LAST_TRIES: u32 = 200;
/// The table starts with a turn of zeros, so an offset of 0 gives up.
const FIRST_ENTRY: usize = size_of::<turn>();

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TableFull;

/// Gives each of a fork's words an edge of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct EdgeHash {
    multiplier: u32,
    mask: u32,
}

impl EdgeHash {
    pub fn separates(self, words: &[u64]) -> bool {
        let mut taken = [0u64; limit::MAX_EDGES.0 as usize / 64];
        words.iter().map(|&word| self.place(word)).all(|place| {
            let (bits, bit) = (&mut taken[place / 64], 1 << (place % 64));
            std::mem::replace(bits, *bits | bit) & bit == 0
        })
    }

    /// A hash that separates the words, and is no smaller than this one.
    pub fn widened_for(self, words: &[u64]) -> Option<Self> {
        let smallest = (words.len().next_power_of_two() as u32).max(self.mask + 1);
        let sizes = std::iter::successors(Some(smallest), |size| Some(size * 2));
        sizes
            .take_while(|&size| size <= limit::MAX_EDGES.0)
            .flat_map(|size| {
                let is_last = size == limit::MAX_EDGES.0;
                let tries = if is_last { LAST_TRIES } else { TRIES };
                (1..=tries).map(move |attempt| Self {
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
            used_bytes: FIRST_ENTRY,
            generation: 0,
        }
    }

    /// Whether the next generation will write over the earlier ones.
    pub fn is_due_for_reuse(&self) -> bool {
        self.used_bytes > limit::LAYOUT_TABLE_BYTES.0 as usize / 2
    }

    /// The programs must already be in the new generation. If reuse is due, none may still be walking.
    pub fn clear(&mut self, generation: u32) {
        self.generation = generation;
        if self.is_due_for_reuse() {
            self.used_bytes = FIRST_ENTRY;
        }
    }

    /// Writes where nothing points yet, and returns the offset.
    fn append_bytes(&mut self, bytes: &[u8]) -> Result<u32, TableFull> {
        let start = self.used_bytes;
        if start + bytes.len() > limit::LAYOUT_TABLE_BYTES.0 as usize {
            return Err(TableFull);
        }
        for &word in bytes.as_chunks().0 {
            let place = self.memory.u64(self.used_bytes);
            place.store(u64::from_ne_bytes(word), Relaxed);
            self.used_bytes += WORD as usize;
        }
        Ok(start as u32)
    }

    /// A check or a turn.
    pub fn append(&mut self, entry: &impl Plain) -> Result<u32, TableFull> {
        self.append_bytes(entry.as_bytes())
    }

    /// Its edges are empty.
    pub fn append_fork(&mut self, word: peek, hash: EdgeHash) -> Result<u32, TableFull> {
        let fork = self.append(&turn {
            op: turn_op::TURN_FORK.0 as u16,
            link: word,
            multiplier: hash.multiplier,
            edge_mask: hash.mask,
            ..Default::default()
        })?;
        self.append_bytes(&vec![0; (hash.mask as usize + 1) * size_of::<edge>()])?;
        Ok(fork)
    }

    pub fn set_turn(&self, check: u32, turn: u32) {
        let place = self.memory.u32(check as usize + offset_of!(check, turn));
        place.store(turn, Release);
    }

    pub fn set_edge(&self, fork: u32, hash: EdgeHash, word: u64, run: u32) {
        let edge = fork as usize + size_of::<turn>() + hash.place(word) * size_of::<edge>();
        let next = self.memory.u64(edge + offset_of!(edge, run));
        next.store(run.into(), Release);
        let known = self.memory.u64(edge + offset_of!(edge, word));
        known.store(word, Release);
    }

    pub fn set_root(&self, hook: u32, run: u32) {
        let root = layout_root {
            run,
            generation: self.generation,
        };
        let word = u64::from(root.generation) << 32 | u64::from(root.run);
        self.memory
            .u64(Self::bytes(hook as usize))
            .store(word, Release);
    }
}

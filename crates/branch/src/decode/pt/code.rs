//! The code of each space, as blocks.

use rustc_hash::FxHashMap;

use crate::disassembly::{Instruction, MOST_BYTES, Traced};
use crate::flow::Space;
use crate::recording::Recording;

const MOST_BLOCKS: usize = 1 << 17;
const RECENT_BLOCKS: usize = 1 << 10;
/// Longer stretches with no branch are several blocks.
const MOST_BLOCK_BYTES: usize = 256;

/// Instructions in a row, of which only the last can be a branch.
#[derive(Clone, Copy)]
pub struct Block {
    pub instructions: u32,
    /// The address of the last
    pub last_at: u64,
    pub last: Instruction,
    pub traced: Traced,
}

impl Block {
    pub fn end(&self) -> u64 {
        self.last_at.wrapping_add(self.last.length.into())
    }

    /// It ends early where the next instruction would be at `stop`, or cannot be read.
    fn read(recording: &Recording, space: Space, start: u64, stop: Option<u64>) -> Option<Self> {
        let mut bytes = [0; MOST_BLOCK_BYTES + MOST_BYTES];
        let code = recording.read_code(space, start, &mut bytes);
        let (mut block, mut offset) = (None::<Self>, 0);
        loop {
            let last_at = start.wrapping_add(offset as u64);
            let Some((last, traced)) = Traced::decode(&code[offset..], last_at) else {
                return block;
            };
            let longer = block.insert(Self {
                instructions: block.map_or(1, |it| it.instructions + 1),
                last_at,
                last,
                traced,
            });
            offset += usize::from(last.length);
            if traced != Traced::Plain || offset >= MOST_BLOCK_BYTES || stop == Some(longer.end()) {
                return block;
            }
        }
    }
}

/// Only a cache: what is decoded never depends on what it holds.
pub struct Code {
    blocks: FxHashMap<(Space, u64), Block>,
    /// By the low bits of the address. Loops come back to the same few.
    recent: Box<[Option<(Space, u64, Block)>]>,
    /// The last that had to end early
    cut: Option<Block>,
}

impl Default for Code {
    fn default() -> Self {
        Self {
            blocks: FxHashMap::default(),
            recent: vec![None; RECENT_BLOCKS].into(),
            cut: None,
        }
    }
}

impl Code {
    /// `None` if there is no whole instruction at `start`.
    #[inline]
    pub fn block(
        &mut self,
        recording: &Recording,
        space: Space,
        start: u64,
        stop: Option<u64>,
    ) -> Option<&Block> {
        let place = start as usize % RECENT_BLOCKS;
        if !matches!(&self.recent[place], Some(it) if it.1 == start && it.0 == space) {
            self.recent[place] = Some((space, start, self.find(recording, space, start)?));
        }
        let (.., block) = self.recent[place].as_ref()?;
        if stop.is_some_and(|at| at > start && at <= block.last_at) {
            self.cut = Block::read(recording, space, start, stop);
            return self.cut.as_ref();
        }
        Some(block)
    }

    #[inline(never)]
    fn find(&mut self, recording: &Recording, space: Space, start: u64) -> Option<Block> {
        if let Some(&known) = self.blocks.get(&(space, start)) {
            return Some(known);
        }
        if self.blocks.len() == MOST_BLOCKS {
            self.blocks.clear();
        }
        let block = Block::read(recording, space, start, None)?;
        self.blocks.insert((space, start), block);
        Some(block)
    }
}

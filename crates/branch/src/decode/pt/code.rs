//! The code of each space, as blocks.

use rustc_hash::FxHashMap;

use crate::disassembly::{Instruction, MOST_BYTES, Traced};
use crate::flow::Space;
use crate::recording::Recording;

const MOST_BLOCKS: usize = 1 << 17;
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
#[derive(Default)]
pub struct Code(FxHashMap<(Space, u64), Block>);

impl Code {
    /// `None` if there is no whole instruction at `start`.
    pub fn block(
        &mut self,
        recording: &Recording,
        space: Space,
        start: u64,
        stop: Option<u64>,
    ) -> Option<Block> {
        let block = match self.0.get(&(space, start)) {
            Some(&known) => known,
            None => self.add(recording, space, start)?,
        };
        match stop {
            Some(at) if at > start && at <= block.last_at => {
                Block::read(recording, space, start, stop)
            }
            _ => Some(block),
        }
    }

    #[cold]
    fn add(&mut self, recording: &Recording, space: Space, start: u64) -> Option<Block> {
        if self.0.len() == MOST_BLOCKS {
            self.0.clear();
        }
        let block = Block::read(recording, space, start, None)?;
        self.0.insert((space, start), block);
        Some(block)
    }
}

//! Gives libipt the code of each space, as the trace comes to need it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::libipt::{Block, Image, Sections};
use crate::disassembly::{Instruction, MOST_BYTES};
use crate::flow::Space;
use crate::recording::Recording;

/// libipt reserves several bytes of cache for each byte of a section.
const SECTION_BYTES: u64 = 16 << 20;
/// libipt searches them one by one.
const MOST_SECTIONS: u32 = 4096;
const MOST_SPACES: usize = 256;
const MOST_INSTRUCTIONS: usize = 1 << 18;

#[derive(Default)]
struct Loaded {
    image: Image,
    addresses: Vec<Range<u64>>,
}

/// Only a cache: what is decoded never depends on what it holds.
#[derive(Default)]
pub struct Code {
    space: Space,
    loaded: Loaded,
    others: FxHashMap<Space, Loaded>,
    sections: Sections,
    highest_section: u32,
    /// By section and address. libipt does not say how long a block's last instruction is.
    instructions: FxHashMap<(i32, u64), Option<Instruction>>,
}

impl Code {
    pub fn image(&mut self) -> &mut Image {
        &mut self.loaded.image
    }

    pub fn is_overgrown(&self) -> bool {
        self.highest_section > MOST_SECTIONS
    }

    /// Says whether that is a change.
    pub fn select(&mut self, space: Space) -> bool {
        if space == self.space {
            return false;
        }
        let loaded = self.others.remove(&space).unwrap_or_default();
        if self.others.len() == MOST_SPACES {
            self.others.clear();
        }
        let old = std::mem::replace(&mut self.loaded, loaded);
        (self.others).insert(std::mem::replace(&mut self.space, space), old);
        true
    }

    /// Adds what an instruction at the address may lie in, and says whether any of that was new.
    pub fn load(&mut self, recording: &Recording, address: u64) -> bool {
        let (mut at, mut is_new) = (address, false);
        while at - address < MOST_BYTES as u64 {
            let known = self.loaded.addresses.iter().find(|it| it.contains(&at));
            let known = known.map(|it| it.end);
            let Some(end) = known.or_else(|| self.add(recording, at)) else {
                break;
            };
            (at, is_new) = (end, is_new || known.is_none());
        }
        is_new
    }

    /// Gives the section's end.
    fn add(&mut self, recording: &Recording, address: u64) -> Option<u64> {
        let source = recording.source(self.space, address)?;
        let window = address - address % SECTION_BYTES;
        let start = source.addresses.start.max(window);
        let end = (source.addresses.end).min(window.saturating_add(SECTION_BYTES));
        let offset = source.offset + (start - source.addresses.start);
        let path = &source.file.path;
        let added = (self.loaded.image).add(&mut self.sections, path, offset, &(start..end));
        self.highest_section = self.highest_section.max(added.ok()?);
        self.loaded.addresses.push(start..end);
        Some(end)
    }

    pub fn last_of(&mut self, recording: &Recording, block: &Block) -> Option<Instruction> {
        if let Some(bytes) = block.straddler() {
            return recording.isa.decode(bytes, block.last());
        }
        let key = (block.section(), block.last());
        if let Some(&known) = self.instructions.get(&key) {
            return known;
        }
        if self.instructions.len() == MOST_INSTRUCTIONS {
            self.instructions.clear();
        }
        let instruction = recording.instruction(self.space, block.last());
        self.instructions.insert(key, instruction);
        instruction
    }
}

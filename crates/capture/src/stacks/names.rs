//! Numbers the frames that the programs name, in the order of their first appearance.

use kflame_profile::{Frame, UNKNOWN};
use rustc_hash::FxHashMap;

use super::FrameNamer;
use crate::bpf::types::{limit, name_record};
use crate::bpf::{Plain, until_nul};

const SINGLE_USE_SLOTS: u32 = 1 << 16;

pub(crate) struct Names {
    namer: FrameNamer,
    frames: Vec<Frame>,
    numbers: FxHashMap<Frame, u32>,
    by_row: FxHashMap<Box<[u8]>, u32>,
    /// By `slot`: the name's id, and its frame.
    by_id: FxHashMap<u32, (u32, u32)>,
}

impl Names {
    pub fn new(namer: FrameNamer) -> Self {
        Self {
            namer,
            frames: Vec::new(),
            numbers: FxHashMap::default(),
            by_row: FxHashMap::default(),
            by_id: FxHashMap::default(),
        }
    }

    /// By number.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    pub fn keeps_offsets(&self) -> bool {
        self.namer.offsets
    }

    pub fn read_record(&mut self, bytes: &[u8]) {
        if let Some((record, _)) = name_record::split_from(bytes) {
            let frame = self.of_row(record.row.as_bytes());
            self.by_id.insert(slot(record.id), (record.id, frame));
        }
    }

    /// The frames of the first `count` ids in a record's body.
    pub fn of_ids(&mut self, ids: &[u8], count: u16) -> impl Iterator<Item = u32> {
        ids.as_chunks().0.iter().take(count.into()).map(|&id| {
            let id = u32::from_ne_bytes(id);
            let known = self
                .by_id
                .get(&slot(id))
                .filter(|it| it.0 == id)
                .map(|it| it.1);
            known.unwrap_or_else(|| self.number(Frame::kernel(UNKNOWN)))
        })
    }

    pub fn of_row(&mut self, row: &[u8]) -> u32 {
        let (address, text) = row.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let text = until_nul(text);
        let used = &row[..row.len().min(address.len() + text.len())];
        if let Some(&known) = self.by_row.get(used) {
            return known;
        }
        let text = String::from_utf8_lossy(text);
        let frame = self.namer.frame(u64::from_ne_bytes(*address), &text);
        let number = self.number(frame);
        self.by_row.insert(used.into(), number);
        number
    }

    pub fn number(&mut self, frame: Frame) -> u32 {
        *self.numbers.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        })
    }
}

/// Single-use names never stop coming, so each takes the place of one that is long done with.
pub(super) fn slot(id: u32) -> u32 {
    match id & limit::SINGLE_USE_NAME.0 {
        0 => id,
        flag => flag | (id % SINGLE_USE_SLOTS),
    }
}

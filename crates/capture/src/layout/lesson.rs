//! One unwound stack, beside the memory that it was unwound from.

use crate::bpf::types;

pub(super) const WORD: u64 = 8;

/// A word of stack memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub address: u64,
    pub value: u64,
}

pub(super) struct Lesson {
    pub hook: u32,
    pub anchor: u64,
    /// The frame pointer register, or 0 if the hook has saved it on the stack.
    pub frame_register: u64,
    /// Inner to outer: the interrupt stack if there is one, then the task's up to its top.
    pub slots: Vec<Slot>,
    /// The index in `slots` at which the task's stack begins.
    pub task_start: usize,
    /// The return addresses above the anchor, innermost first, to the stack's very end.
    pub frames: Vec<u64>,
    /// How many of `frames` a hit must show to be this stack.
    pub kept: usize,
    pub cut: bool,
    /// A bit for each of `frames` that is an interrupt's entry code.
    pub interrupt_entries: u128,
}

impl Lesson {
    pub fn new(raw: &types::lesson) -> Option<Self> {
        let interrupt_words = raw.interrupt_stack.get(..raw.interrupt_words as usize)?;
        let task_words = raw.task_stack.get(..raw.task_words as usize)?;
        let frames = raw.frame.get(raw.first.into()..raw.frames.into())?;
        let kept = usize::from(raw.end.checked_sub(raw.first)?);
        let [low, high] = raw.interrupt_entries.map(u128::from);
        let mut slots = Vec::with_capacity(interrupt_words.len() + task_words.len());
        slots.extend(slots_from(raw.interrupt_start, interrupt_words));
        slots.extend(slots_from(raw.task_start, task_words));
        (kept <= frames.len()).then(|| Self {
            hook: raw.hook,
            anchor: raw.anchor,
            frame_register: raw.frame_register,
            slots,
            task_start: interrupt_words.len(),
            frames: frames.to_vec(),
            kept,
            cut: raw.cut != 0,
            interrupt_entries: (high << 64 | low) >> raw.first,
        })
    }

    pub fn holds_any(&self, values: &[u64]) -> bool {
        let holds = |&value: &u64| self.slots.iter().any(|slot| slot.value == value);
        values.iter().any(holds)
    }

    pub fn is_interrupt_entry(&self, frame: usize) -> bool {
        self.interrupt_entries >> frame & 1 == 1
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        [0, self.task_start].into_iter().find_map(|start| {
            let offset = address.checked_sub(self.slots.get(start)?.address)?;
            let index = start.checked_add((offset / WORD) as usize)?;
            (self.slots.get(index)?.address == address).then_some(index)
        })
    }

    /// For each frame, the outermost slot that it can have and still leave room for its callers.
    /// Dead stack space holds stale copies, so the true slot may lie further in.
    pub fn outermost_slots(&self) -> Option<Vec<usize>> {
        let mut end = self.slots.len();
        let inwards = self.frames.iter().rev().map(|&frame| {
            end = self.slots[..end].iter().rposition(|it| it.value == frame)?;
            Some(end)
        });
        let mut slots: Vec<usize> = inwards.collect::<Option<_>>()?;
        slots.reverse();
        Some(slots)
    }
}

fn slots_from(start: u64, words: &[u64]) -> impl Iterator<Item = Slot> {
    words.iter().enumerate().map(move |(index, &value)| Slot {
        address: start.wrapping_add(index as u64 * WORD),
        value,
    })
}

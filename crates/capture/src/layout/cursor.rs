//! A place in a lesson's stack memory, and the moves that lead on from it.

use std::ops::Range;

use super::lesson::{Lesson, WORD};
use super::measure::{Link, Move};
use crate::bpf::types::limit;

/// A function pushes at most this many registers, straight after its return address.
const PUSHED_WORDS: usize = 6;

pub(super) struct Cursor<'a> {
    lesson: &'a Lesson,
    pub slot: usize,
    /// From here up to `slot`, every word lies at a fixed distance from `slot`.
    rigid_from: usize,
    /// The slot that the last pointer was followed from, and the words at fixed distances from it.
    jumped_from: usize,
    before_jump: Range<usize>,
    return_slots: Vec<usize>,
}

impl<'a> Cursor<'a> {
    pub fn new(lesson: &'a Lesson, slot: usize) -> Self {
        let mut return_slots = Vec::with_capacity(lesson.kept);
        return_slots.push(slot);
        Self {
            lesson,
            slot,
            rigid_from: 0,
            jumped_from: 0,
            before_jump: 0..0,
            return_slots,
        }
    }

    pub fn address(&self) -> u64 {
        self.lesson.slots[self.slot].address
    }

    pub fn return_address(&self) -> u64 {
        self.lesson.slots[self.slot].value
    }

    pub fn advance(&mut self, way: &Move, next: usize) {
        let past_pointer = match way {
            Move::Link { distance, .. } => Some(*distance / WORD as i32),
            Move::Register => Some(1),
            Move::Fixed(_) | Move::End(_) => None,
        };
        if let Some(words) = past_pointer {
            // A frame left by its argument pointer keeps its size, and its caller's registers.
            let rigid_to = if words < 0 { next } else { self.slot };
            (self.jumped_from, self.before_jump) = (self.slot, self.rigid_from..rigid_to);
            self.rigid_from = next.saturating_sub(words.max(0) as usize);
        }
        self.slot = next;
        self.return_slots.push(next);
    }

    /// Only the link to the task's stack lies above this slot on the interrupt stack.
    pub fn is_at_stack_switch(&self) -> bool {
        self.slot + 2 == self.lesson.task_start
    }

    pub fn slot_at(&self, link: Option<i32>, distance: i32) -> Option<usize> {
        let address = self.base(link)?.wrapping_add_signed(distance.into());
        self.lesson.index_of(address)
    }

    pub fn distance_to(&self, link: Option<i32>, next: usize) -> Option<i32> {
        near(self.base(link)?, self.lesson.slots[next].address)
    }

    pub fn by_distance(&self, link: Option<i32>, distance: i32) -> Option<(Move, usize)> {
        let next = self.slot_at(link, distance)?;
        let way = link.map_or(Move::Fixed(distance), |offset| Move::Link {
            links: vec![Link {
                offset,
                before_jump: false,
            }],
            distance,
            switches_stack: self.switches_stack(next),
        });
        Some((way, next))
    }

    /// Whether anything holds what would be the frame pointer, if the return address were there.
    pub fn may_be_pointed_at(&self, next: usize) -> bool {
        let pointer = self.frame_pointer(next);
        let inner = &self.lesson.slots[..self.slot];
        let saved = || inner.iter().any(|slot| slot.value == pointer);
        next > self.slot + 1 && (self.lesson.frame_register == pointer || saved())
    }

    pub fn by_frame_pointer(&self, next: usize) -> Option<Move> {
        let switches_stack = self.switches_stack(next);
        if self.lesson.frame_register == self.frame_pointer(next) && !switches_stack {
            return Some(Move::Register);
        }
        let mut links = self.links_within(self.rigid_from..self.slot, next, false);
        links.extend(self.links_within(self.before_jump.clone(), next, true));
        // A copy among pushed registers is live. One elsewhere may be left from an earlier call.
        links.sort_by_key(|&(words_into_frame, _)| words_into_frame.min(PUSHED_WORDS + 1));
        (!links.is_empty()).then(|| Move::Link {
            links: links.into_iter().map(|(_, link)| link).collect(),
            distance: WORD as i32,
            switches_stack,
        })
    }

    /// GCC may realign the stack first, and then push a copy of the return address for the frame
    /// pointer to sit under. The true slot lies just below the arguments, and a pointer to those
    /// is among the registers pushed next.
    pub fn by_argument_pointer(&self, copy: usize, originals: &[usize]) -> Option<(Move, usize)> {
        let slots = &self.lesson.slots;
        let is_above_one = |value| {
            originals
                .iter()
                .any(|&it| slots[it].address + WORD == value)
        };
        if slots[copy].address % (2 * WORD) != WORD {
            return None;
        }
        // Outermost first, since stale words begin only where the pushes end.
        let mut pushed = (self.slot + 1..copy - 1).rev().take(PUSHED_WORDS);
        let saved = pushed.find(|&at| is_above_one(slots[at].value))?;
        self.by_distance(Some(offset(self.slot, saved)), -(WORD as i32))
    }

    /// Copies of the frame pointer, outermost first, each with how deep in its frame it lies.
    fn links_within(
        &self,
        run: Range<usize>,
        next: usize,
        before_jump: bool,
    ) -> Vec<(usize, Link)> {
        let pointer = self.frame_pointer(next);
        let copies = run
            .rev()
            .filter(|&at| self.lesson.slots[at].value == pointer);
        let base = if before_jump {
            self.jumped_from
        } else {
            self.slot
        };
        let describe = |at: usize| {
            let above = self.return_slots.iter().find(|&&slot| slot > at);
            let link = Link {
                offset: offset(base, at),
                before_jump,
            };
            (above.map_or(usize::MAX, |slot| slot - at), link)
        };
        copies.map(describe).collect()
    }

    fn switches_stack(&self, next: usize) -> bool {
        (self.slot + 1..=next).contains(&self.lesson.task_start)
    }

    fn base(&self, link: Option<i32>) -> Option<u64> {
        let Some(link) = link else {
            return Some(self.address());
        };
        let saved = self.address().wrapping_add_signed(link.into());
        Some(self.lesson.slots[self.lesson.index_of(saved)?].value)
    }

    /// A frame pointer points at the word below its frame's return address.
    fn frame_pointer(&self, next: usize) -> u64 {
        self.lesson.slots[next].address - WORD
    }
}

fn offset(from: usize, to: usize) -> i32 {
    (to as i32 - from as i32) * WORD as i32
}

/// The distance upwards, if it is no more than one frame's.
pub(super) fn near(from: u64, to: u64) -> Option<i32> {
    let distance = to.wrapping_sub(from);
    (distance <= limit::MAX_FRAME_BYTES.0.into()).then_some(distance as i32)
}

//! Works out how to get from each return address of a lesson to the next.
//!
//! Most frames have one size, and the next slot lies at a fixed distance. A frame that realigns
//! or grows the stack keeps a frame pointer, which something it called has saved; following that
//! is exact, where trying the distances seen so far could land on a stale copy. So a distance is
//! trusted only once the frame has been seen with no saved pointer to it anywhere.

use rustc_hash::FxHashMap;

use super::lesson::{Lesson, WORD};
use crate::bpf::types::{limit, step_word};

/// A function pushes at most this many registers, straight after its return address.
const PUSHED_WORDS: usize = 6;
/// The CPU saves the interrupted stack pointer this far above the instruction pointer.
const SAVED_STACK_POINTER: i32 = 24;
/// The outermost return address lies at most this many words below the stack's top.
const OUTERMOST_WORDS: usize = 32;

/// The way from one slot to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Fixed(i32),
    /// Through a saved pointer. Each of `links` leads to it, and the likeliest comes first.
    Link {
        links: Vec<i32>,
        distance: i32,
        switches_stack: bool,
    },
    /// Through a frame pointer that is still in its register.
    Register,
    /// No move, but a test of whether the slot is the one at which whole stacks end.
    End(i32),
}

/// Moves, each with the word that it must find.
pub(super) type Path = Vec<(Move, u64)>;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unlearnable {
    /// This lesson does not settle it, but another may.
    Unclear,
    /// A frame broke its rule, so layouts that rest on the rule must go.
    Contradiction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// The next slot lies `distance` past this one, or past the stack pointer saved at `link`.
    Distance {
        link: Option<i32>,
        distance: i32,
    },
    Broken,
}

#[derive(Default)]
pub(super) struct FrameRules {
    /// By address, and whether the frame was interrupted there.
    frames: FxHashMap<(u64, bool), Rule>,
    /// From each hook's anchor to its first slot. A second tracer changes it.
    anchors: FxHashMap<u32, i32>,
}

/// Where a measurement has got to in a lesson's slots.
struct Cursor<'a> {
    lesson: &'a Lesson,
    slot: usize,
    /// From here up to `slot`, every word lies at a fixed distance from `slot`.
    rigid_from: usize,
    return_slots: Vec<usize>,
}

impl FrameRules {
    /// Keeps only which frames are not to be trusted.
    pub fn forget_addresses(&mut self) {
        self.frames.retain(|_, rule| *rule == Rule::Broken);
        self.anchors.clear();
    }

    pub fn measure(&mut self, lesson: &Lesson) -> Result<Path, Unlearnable> {
        let Some(last) = lesson.kept.checked_sub(1) else {
            return lesson.cut.then(Path::new).ok_or(Unlearnable::Unclear);
        };
        let (slot, distance) = self.first_slot(lesson).ok_or(Unlearnable::Unclear)?;
        let mut path = vec![(Move::Fixed(distance), lesson.frames[0])];
        let mut cursor = Cursor {
            lesson,
            slot,
            rigid_from: 0,
            return_slots: vec![slot],
        };
        for frame in 0..last {
            let (way, next) = self.leave_frame(&cursor, frame)?;
            cursor.advance(&way, next);
            path.push((way, lesson.frames[frame + 1]));
        }

        if lesson.cut {
            // An interrupt from user mode would end the stack here, and look the same.
            return (!lesson.is_interrupt_entry(last))
                .then_some(path)
                .ok_or(Unlearnable::Unclear);
        }
        // Anywhere else, the unwinder has given up rather than finished.
        if cursor.slot + OUTERMOST_WORDS < lesson.slots.len() {
            return Err(Unlearnable::Unclear);
        }
        let position = cursor.address() % u64::from(limit::STACK_ALIGNMENT.0);
        path.push((Move::End(position as i32), step_word::STACK_ENDS.0.into()));
        Ok(path)
    }

    fn first_slot(&mut self, lesson: &Lesson) -> Option<(usize, i32)> {
        let known = self.anchors.get(&lesson.hook).and_then(|&distance| {
            let slot = lesson.index_of(lesson.anchor.wrapping_add_signed(distance.into()))?;
            (lesson.slots[slot].value == lesson.frames[0]).then_some(slot)
        });
        let slot = known.or_else(|| lesson.only_slot_of(0, lesson.index_of(lesson.anchor)?))?;
        let distance = near(lesson.anchor, lesson.slots[slot].address)?;
        self.anchors.insert(lesson.hook, distance);
        Some((slot, distance))
    }

    fn leave_frame(
        &mut self,
        cursor: &Cursor<'_>,
        frame: usize,
    ) -> Result<(Move, usize), Unlearnable> {
        let lesson = cursor.lesson;
        let interrupted = frame > 0 && lesson.is_interrupt_entry(frame - 1);
        let key = (lesson.frames[frame], interrupted);
        let known = self.frames.get(&key).copied();
        if let Some(Rule::Distance { link, distance }) = known {
            let next = cursor.slot_at(link, distance);
            match next.filter(|&next| lesson.slots[next].value == lesson.frames[frame + 1]) {
                Some(next) => return Ok((cursor.by_distance(link, distance, next), next)),
                None => {
                    self.frames.insert(key, Rule::Broken);
                    return Err(Unlearnable::Contradiction);
                }
            }
        }

        let next = lesson.only_slot_of(frame + 1, cursor.slot + 1);
        let next = next.ok_or(Unlearnable::Unclear)?;
        if cursor.may_have_frame_pointer(next) {
            let way = cursor.by_frame_pointer(next);
            return way.map(|way| (way, next)).ok_or(Unlearnable::Unclear);
        }
        if known == Some(Rule::Broken) {
            return Err(Unlearnable::Unclear);
        }
        let link = if interrupted {
            Some(SAVED_STACK_POINTER)
        } else {
            // The code that switches stacks leaves the old pointer just above its own call.
            cursor.switches_stack(next).then_some(WORD as i32)
        };
        let base = cursor.base(link).ok_or(Unlearnable::Unclear)?;
        let distance = near(base, lesson.slots[next].address).ok_or(Unlearnable::Unclear)?;
        self.frames.insert(key, Rule::Distance { link, distance });
        Ok((cursor.by_distance(link, distance, next), next))
    }
}

impl Cursor<'_> {
    fn address(&self) -> u64 {
        self.lesson.slots[self.slot].address
    }

    fn advance(&mut self, way: &Move, next: usize) {
        if let Move::Link { distance, .. } = way {
            self.rigid_from = next.saturating_sub(*distance as usize / WORD as usize);
        } else if *way == Move::Register {
            self.rigid_from = next - 1;
        }
        self.slot = next;
        self.return_slots.push(next);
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

    fn slot_at(&self, link: Option<i32>, distance: i32) -> Option<usize> {
        let address = self.base(link)?.wrapping_add_signed(distance.into());
        self.lesson.index_of(address)
    }

    fn by_distance(&self, link: Option<i32>, distance: i32, next: usize) -> Move {
        link.map_or(Move::Fixed(distance), |link| Move::Link {
            links: vec![link],
            distance,
            switches_stack: self.switches_stack(next),
        })
    }

    /// A frame pointer points at the word below its frame's return address.
    fn frame_pointer(&self, next: usize) -> u64 {
        self.lesson.slots[next].address - WORD
    }

    fn may_have_frame_pointer(&self, next: usize) -> bool {
        let pointer = self.frame_pointer(next);
        let inner = &self.lesson.slots[..self.slot];
        let saved = || inner.iter().any(|slot| slot.value == pointer);
        next > self.slot + 1 && (self.lesson.frame_register == pointer || saved())
    }

    fn by_frame_pointer(&self, next: usize) -> Option<Move> {
        let pointer = self.frame_pointer(next);
        let switches_stack = self.switches_stack(next);
        if self.lesson.frame_register == pointer && !switches_stack {
            return Some(Move::Register);
        }
        let slots = &self.lesson.slots;
        let mut copies: Vec<usize> = (self.rigid_from..self.slot)
            .rev()
            .filter(|&at| slots[at].value == pointer)
            .collect();
        // A copy among pushed registers is live. One elsewhere may be left from an earlier call.
        let depth_in_frame = |at: usize| {
            let above = self.return_slots.iter().find(|&&slot| slot > at);
            above.map_or(usize::MAX, |slot| slot - at)
        };
        copies.sort_by_key(|&at| depth_in_frame(at).min(PUSHED_WORDS + 1));
        let offset = |&at: &usize| -(((self.slot - at) * WORD as usize) as i32);
        (!copies.is_empty()).then(|| Move::Link {
            links: copies.iter().map(offset).collect(),
            distance: WORD as i32,
            switches_stack,
        })
    }
}

/// The distance upwards, if it is no more than one frame's.
fn near(from: u64, to: u64) -> Option<i32> {
    let distance = to.wrapping_sub(from);
    (distance <= limit::MAX_FRAME_BYTES.0.into()).then_some(distance as i32)
}

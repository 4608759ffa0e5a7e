//! Works out how to get from each return address of a lesson to the next.
//!
//! Most frames have one size, and the next slot lies at a fixed distance. A frame that realigns
//! or grows the stack keeps a frame pointer, which something it called has saved; following that
//! is exact, where trying the distances seen so far could land on a stale copy. So a distance is
//! trusted only once the frame has been seen with no saved pointer to it anywhere, and only when
//! no other distance has led to the right address in every lesson.

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, near};
use super::lesson::{Lesson, WORD};
use crate::bpf::types::limit;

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
        links: Vec<Link>,
        distance: i32,
        switches_stack: bool,
    },
    /// Through a frame pointer that is still in its register.
    Register,
    /// No move, but a test of whether the slot is the one at which whole stacks end.
    End(i32),
}

/// Where a pointer is saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub offset: i32,
    /// From the slot that the last pointer was followed from, and not from the current one.
    pub before_jump: bool,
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

/// The next slot lies one of `distances` past this one, or past the stack pointer at `link`.
/// With none left, the frame has broken its rule.
struct Rule {
    link: Option<i32>,
    distances: Vec<i32>,
}

#[derive(Default)]
pub(super) struct FrameRules {
    /// By address, and whether the frame was interrupted there.
    frames: FxHashMap<(u64, bool), Rule>,
    /// From each hook's anchor to its first slot. A second tracer changes it.
    anchors: FxHashMap<u32, i32>,
}

impl FrameRules {
    /// Keeps only which frames are not to be trusted.
    pub fn forget_addresses(&mut self) {
        self.frames.retain(|_, rule| rule.distances.is_empty());
        self.anchors.clear();
    }

    pub fn measure(&mut self, lesson: &Lesson) -> Result<Path, Unlearnable> {
        let Some(last) = lesson.kept.checked_sub(1) else {
            return lesson.cut.then(Path::new).ok_or(Unlearnable::Unclear);
        };
        let outermost = lesson.outermost_slots().ok_or(Unlearnable::Unclear)?;
        let first = self.first_slot(lesson, outermost[0]);
        let (slot, distance) = first.ok_or(Unlearnable::Unclear)?;
        let mut path = Path::with_capacity(lesson.kept + 1);
        path.push((Move::Fixed(distance), lesson.frames[0]));
        let mut copies = Vec::new();
        let mut cursor = Cursor::new(lesson, slot);
        for frame in 0..last {
            let caller = lesson.frames[frame + 1];
            let possible = cursor.slot + 1..outermost[frame + 1] + 1;
            copies.clear();
            copies.extend(possible.filter(|&at| lesson.slots[at].value == caller));
            let interrupted = frame > 0 && lesson.is_interrupt_entry(frame - 1);
            let (way, next) = self.leave_frame(&cursor, interrupted, &copies)?;
            cursor.advance(&way, next);
            path.push((way, caller));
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
        path.push((Move::End(position as i32), 0));
        Ok(path)
    }

    fn first_slot(&mut self, lesson: &Lesson, outermost: usize) -> Option<(usize, i32)> {
        let possible = lesson.index_of(lesson.anchor)?..=outermost;
        let copies: Vec<(usize, i32)> = possible
            .filter(|&at| lesson.slots[at].value == lesson.frames[0])
            .filter_map(|at| Some((at, near(lesson.anchor, lesson.slots[at].address)?)))
            .collect();
        let known = self.anchors.get(&lesson.hook);
        let first = match copies[..] {
            [only] => only,
            _ => *copies.iter().find(|(_, it)| Some(it) == known)?,
        };
        self.anchors.insert(lesson.hook, first.1);
        Some(first)
    }

    /// `copies` are the slots that hold the caller's address. One of them is the true one.
    fn leave_frame(
        &mut self,
        cursor: &Cursor<'_>,
        interrupted: bool,
        copies: &[usize],
    ) -> Result<(Move, usize), Unlearnable> {
        let key = (cursor.return_address(), interrupted);
        let known = self.frames.get_mut(&key);
        let is_broken = known.as_ref().is_some_and(|it| it.distances.is_empty());
        if let Some(rule) = known.filter(|_| !is_broken) {
            let link = rule.link;
            let reaches_a_copy = |&distance: &i32| {
                let next = cursor.slot_at(link, distance);
                next.is_some_and(|next| copies.contains(&next))
            };
            rule.distances.retain(reaches_a_copy);
            return rule.apply(cursor);
        }

        if copies.iter().any(|&it| cursor.may_be_pointed_at(it)) {
            // The pointer may be stale too, so it cannot choose among copies.
            let way = match *copies {
                [next] => cursor.by_frame_pointer(next).map(|way| (way, next)),
                [copy, ref originals @ ..] if cursor.may_be_pointed_at(copy) => {
                    cursor.by_argument_pointer(copy, originals)
                }
                _ => None,
            };
            return way.ok_or(Unlearnable::Unclear);
        }
        if is_broken {
            return Err(Unlearnable::Unclear);
        }
        let link = if interrupted {
            Some(SAVED_STACK_POINTER)
        } else {
            // The code that switches stacks leaves the old pointer just above its own call.
            cursor.is_at_stack_switch().then_some(WORD as i32)
        };
        let distances = copies.iter().filter_map(|&it| cursor.distance_to(link, it));
        let distances: Vec<i32> = distances.collect();
        if distances.is_empty() {
            return Err(Unlearnable::Unclear);
        }
        let rule = self.frames.entry(key).or_insert(Rule { link, distances });
        rule.apply(cursor)
    }
}

impl Rule {
    fn apply(&self, cursor: &Cursor<'_>) -> Result<(Move, usize), Unlearnable> {
        match self.distances[..] {
            [] => Err(Unlearnable::Contradiction),
            [distance] => cursor
                .by_distance(self.link, distance)
                .ok_or(Unlearnable::Unclear),
            _ => Err(Unlearnable::Unclear),
        }
    }
}

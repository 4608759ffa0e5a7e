//! Remembered stacks: learns where a stack's return addresses lie, for the programs to check.
//!
//! A [`Lesson`] is one unwound stack beside its raw bytes. [`measure`] turns it into a path of
//! moves from slot to slot, and [`tree`] adds the path to the [`table`] that the programs walk.

mod cursor;
mod lesson;
mod measure;
mod plan;
mod table;
#[cfg(test)]
mod tests;
mod tree;

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::bpf::{Control, Mapping, Plain, types, wait_for_running_programs};
use crate::error::Error;
use crate::probes::Prepared;
use crate::stacks::CpuAreas;
use lesson::Lesson;
use measure::{FrameRules, Unlearnable};
use table::{Table, TableFull};
use tree::Tree;

/// Lessons are dear, so the programs may send only so many at once, and so many a second.
const LESSON_BURST: i64 = 4096;
const TIME_PER_LESSON: Duration = Duration::from_millis(4);

pub(crate) struct Learner {
    rules: FrameRules,
    tree: Tree,
    generation: u32,
    control: Control,
    supply: Mapping,
    areas: Arc<CpuAreas>,
    refilled: Instant,
}

impl Learner {
    pub fn table_bytes(hooks: usize) -> usize {
        Table::bytes(hooks)
    }

    pub fn new(prepared: &Prepared<'_>) -> Result<Self, Error> {
        let (object, settings) = (&prepared.object, prepared.settings);
        let supply = object.mapping(".data.supply")?;
        let lessons = supply.u64(offset_of!(types::supply, lessons));
        lessons.store(LESSON_BURST as u64, Relaxed);
        Ok(Self {
            rules: FrameRules::default(),
            tree: Tree::new(
                Table::new(object.mapping("layouts")?),
                settings.direct_loads == 0,
            ),
            generation: 0,
            control: Control::of(object)?,
            supply,
            areas: Arc::clone(&prepared.areas),
            refilled: Instant::now(),
        })
    }

    pub fn learn(&mut self, record: &[u8]) {
        let Some(raw) = types::lesson::borrow_from(record) else {
            return;
        };
        let generation = self.control.generation();
        if raw.generation != generation.load(SeqCst) || self.areas.is_refuted(raw.counter) {
            return;
        }
        if raw.generation != self.generation {
            // A walk that resumed among other entries could read far off the stack.
            if self.tree.table.is_due_for_reuse() && wait_for_running_programs().is_err() {
                return;
            }
            self.generation = raw.generation;
            self.rules.forget_addresses();
            self.tree.clear(raw.generation);
        }
        let Some(lesson) = Lesson::new(raw) else {
            return;
        };
        // A return trampoline has overwritten a true slot, and a stale copy could pass for it.
        if lesson.holds_any(&self.control.return_trampolines()) {
            return;
        }
        let start_afresh = match self.rules.measure(&lesson) {
            Ok(path) => self.tree.insert(raw.hook, &path, raw.counter) == Err(TableFull),
            Err(reason) => reason == Unlearnable::Contradiction,
        };
        if start_afresh {
            generation.fetch_add(1, SeqCst);
        }
    }

    pub fn allow_more_lessons(&mut self) {
        let earned = (self.refilled.elapsed().as_millis() / TIME_PER_LESSON.as_millis()) as u32;
        self.refilled += TIME_PER_LESSON * earned;
        let lessons = self.supply.u64(offset_of!(types::supply, lessons));
        let room = LESSON_BURST - lessons.load(Relaxed) as i64;
        lessons.fetch_add(room.min(earned.into()) as u64, Relaxed);
    }
}

//! Which parts of a trace a listing shows. All of it is still followed, so stacks are whole.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::follow::Now;
use crate::machine::Call;
use kflame_profile::Frame;

const MOST_SIMILAR: usize = 8;

/// Stands for some functions.
pub trait Pattern {
    fn fits(&self, frame: &Frame) -> bool;
    /// Whether it may have been meant, for when nothing fits.
    fn resembles(&self, frame: &Frame) -> bool;
}

/// An empty list selects everything.
pub struct Selection {
    pub time: Option<RangeInclusive<u64>>,
    pub tids: Vec<u32>,
    pub cpus: Vec<RangeInclusive<u32>>,
    pub under: Vec<Box<dyn Pattern>>,
}

pub struct Selector {
    selection: Selection,
    /// For each thread, the depth of its outermost frame that `under` names.
    tops: Vec<Option<usize>>,
    /// For each function, whether `under` names it.
    is_named: Vec<Option<bool>>,
    /// Some functions whose names hold one of `under`, for when none is called so.
    pub similar: BTreeSet<String>,
}

impl Selector {
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            tops: Vec::new(),
            is_named: Vec::new(),
            similar: BTreeSet::new(),
        }
    }

    pub fn pushed(&mut self, now: &Now, stack: &[Call]) {
        let (top, depth) = (now.own(&mut self.tops), stack.len() - 1);
        let function = stack[depth].function;
        let number = function.0 as usize;
        self.is_named
            .resize(self.is_named.len().max(number + 1), None);
        let is_named = *self.is_named[number].get_or_insert_with(|| {
            let (frame, under) = (now.functions.frame(function), &self.selection.under);
            let fits = under.iter().any(|it| it.fits(frame));
            let is_similar = !fits && under.iter().any(|it| it.resembles(frame));
            if is_similar && self.similar.len() < MOST_SIMILAR {
                self.similar.insert(frame.name.clone());
            }
            fits
        });
        if is_named {
            top.get_or_insert(depth);
        }
    }

    pub fn popping(&mut self, now: &Now, stack: &[Call]) {
        now.own(&mut self.tops).take_if(|it| *it + 1 == stack.len());
    }

    /// If what runs now is selected, the depth of the outermost frame to show.
    pub fn top(&self, now: &Now) -> Option<usize> {
        let Selection {
            time,
            tids,
            cpus,
            under,
        } = &self.selection;
        let has_cpu = |cpu| cpus.iter().any(|it| it.contains(&cpu));
        let is_selected = (tids.is_empty() || tids.contains(&now.task.tid))
            && (cpus.is_empty() || now.task.cpu.is_some_and(has_cpu))
            && (time.as_ref()).is_none_or(|range| now.time.is_some_and(|it| range.contains(&it)));
        match under.is_empty() {
            _ if !is_selected => None,
            true => Some(0),
            false => *self.tops.get(now.thread.0)?,
        }
    }
}

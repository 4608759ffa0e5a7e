//! Which parts of a trace a listing shows. All of it is still followed, so stacks are whole.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::Now;
use crate::machine::Call;

const MOST_SIMILAR: usize = 8;

/// An empty list selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub time: Option<RangeInclusive<u64>>,
    pub tids: Vec<u32>,
    pub cpus: Vec<RangeInclusive<u32>>,
    pub under: Vec<String>,
}

pub struct Selector {
    selection: Selection,
    /// For each thread, the depth of its outermost frame that `under` names.
    tops: Vec<Option<usize>>,
    /// Some functions whose names hold one of `under`, for when none is called so.
    pub similar: BTreeSet<String>,
}

impl Selector {
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            tops: Vec::new(),
            similar: BTreeSet::new(),
        }
    }

    pub fn pushed(&mut self, now: &Now, stack: &[Call]) {
        let (top, depth) = (now.own(&mut self.tops), stack.len() - 1);
        let name = &now.functions.frame(stack[depth].function).name;
        if top.is_none() && self.selection.under.iter().any(|it| is_named(name, it)) {
            *top = Some(depth);
        } else if self.similar.len() < MOST_SIMILAR
            && self.selection.under.iter().any(|it| name.contains(it))
        {
            self.similar.insert(name.clone());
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

/// A function also goes by its name in the source, without what compilers and the kernel add.
fn is_named(symbol: &str, wanted: &str) -> bool {
    let program = (symbol.strip_prefix("bpf_prog_")).and_then(|it| it.split_once('_'));
    let rest = symbol.strip_prefix(wanted);
    rest.is_some_and(|it| it.is_empty() || it.starts_with(['.', '(', '@']))
        || program.is_some_and(|(_tag, name)| name == wanted)
}

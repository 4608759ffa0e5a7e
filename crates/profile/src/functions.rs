//! A row for each function, whatever called it.

use rustc_hash::FxHashMap;

use crate::{Change, Frame, FrameId, NodeId, Pair, Profile};

/// What one function holds of a metric. Its call sites count together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionTotal {
    /// It is not escaped.
    pub label: String,
    /// One of its frames.
    pub frame: FrameId,
    /// The stacks that end in it.
    pub own: u64,
    /// The stacks that pass through it, each once however often it recurses.
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionChange {
    /// It is not escaped.
    pub label: String,
    pub frame: FrameId,
    pub own: Change,
    pub total: Change,
}

#[derive(Clone, Default)]
struct Sums {
    own: u64,
    total: u64,
    is_open: bool,
}

impl Profile {
    /// The functions that have any of the metric, in no particular order.
    pub fn functions(&self, metric_index: usize) -> Vec<FunctionTotal> {
        let mut functions = self.all_functions(metric_index);
        functions.retain(|function| function.total > 0);
        functions
    }

    /// The largest change in a function's own value comes first, then the largest in its total.
    pub fn changes(&self, pair: Pair) -> Vec<FunctionChange> {
        let sides =
            (self.all_functions(pair.before).into_iter()).zip(self.all_functions(pair.after));
        let mut changes: Vec<_> = sides
            .filter(|(before, after)| before.total > 0 || after.total > 0)
            .map(|(before, after)| FunctionChange {
                own: pair.change(before.own, after.own),
                total: pair.change(before.total, after.total),
                label: after.label,
                frame: after.frame,
            })
            .collect();
        let size = |it: &FunctionChange| [it.own, it.total].map(|it| it.difference().abs());
        changes.sort_by(|a, b| {
            let ([a_own, a_total], [b_own, b_total]) = (size(a), size(b));
            (b_own.total_cmp(&a_own))
                .then(b_total.total_cmp(&a_total))
                .then(a.label.cmp(&b.label))
        });
        changes
    }

    fn all_functions(&self, metric_index: usize) -> Vec<FunctionTotal> {
        let (mut functions, function_of) = self.group_frames();
        // The number of nodes in each subtree.
        let mut spans = vec![1_u32; self.nodes().len()];
        for node in self.nodes().rev() {
            if let Some((parent, _)) = self.parent_and_frame(node) {
                spans[parent.index()] += spans[node.index()];
            }
        }

        // Depth-first order is worked out, since a walk of the tree would wait for memory at each
        // step. Once a node has its place, its span becomes the place of its next child.
        let mut walk = vec![(0_u32, 0_u32, 0_u64); spans.len() - 2];
        let whole_stacks = std::mem::take(&mut spans[NodeId::ROOT.index()]) - 1;
        spans[NodeId::CUT_ROOT.index()] = whole_stacks;
        for node in self.nodes() {
            if let Some((parent, frame)) = self.parent_and_frame(node) {
                let (place, index) = (spans[parent.index()], function_of[frame.index()]);
                let end = place + std::mem::replace(&mut spans[node.index()], place + 1);
                spans[parent.index()] = end;
                walk[place as usize] = (index, end, self.values(node)[metric_index]);
            }
        }

        // Sums are kept apart from the labels, so that they fit the cache.
        let mut sums = vec![Sums::default(); functions.len()];
        // The outermost calls under way: the function, where the call ends, and the sum before it.
        let mut open: Vec<(u32, u32, u128)> = Vec::new();
        let mut so_far = 0_u128;
        for (passed, (index, end, own)) in (1..).zip(walk) {
            let function = &mut sums[index as usize];
            function.own = function.own.saturating_add(own);
            if !std::mem::replace(&mut function.is_open, true) {
                open.push((index, end, so_far));
            }
            so_far += u128::from(own);
            while let Some((index, _, before)) = open.pop_if(|call| call.1 == passed) {
                let function = &mut sums[index as usize];
                let total = u64::try_from(so_far - before).unwrap_or(u64::MAX);
                (function.total, function.is_open) = (function.total.saturating_add(total), false);
            }
        }
        for (function, sums) in functions.iter_mut().zip(sums) {
            (function.own, function.total) = (sums.own, sums.total);
        }
        functions
    }

    /// An empty row for each function, and the index of each frame's row.
    fn group_frames(&self) -> (Vec<FunctionTotal>, Vec<u32>) {
        let (mut functions, mut indexes) = (Vec::new(), FxHashMap::default());
        let frames = self.portable_frames().into_iter().enumerate();
        let function_of = frames.map(|(index, frame)| {
            let label = Frame {
                offset: None,
                ..frame
            }
            .label();
            *indexes.entry(label).or_insert_with_key(|label| {
                functions.push(FunctionTotal {
                    label: label.clone(),
                    frame: FrameId(index as u32),
                    own: 0,
                    total: 0,
                });
                functions.len() as u32 - 1
            })
        });
        let function_of = function_of.collect();
        (functions, function_of)
    }
}

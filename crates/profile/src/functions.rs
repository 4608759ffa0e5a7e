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
        let function_at = |node| Some(function_of[self.parent_and_frame(node)?.1.index()]);

        // The roots are nobody's children, so ROOT can stand for the end of a list.
        let count = self.nodes().len();
        let (mut first_child, mut sibling) = (vec![NodeId::ROOT; count], vec![NodeId::ROOT; count]);
        let mut totals: Vec<u64> = self
            .nodes()
            .map(|it| self.values(it)[metric_index])
            .collect();
        for node in self.nodes().rev() {
            if let Some((parent, _)) = self.parent_and_frame(node) {
                totals[parent.index()] =
                    totals[parent.index()].saturating_add(totals[node.index()]);
                sibling[node.index()] = std::mem::replace(&mut first_child[parent.index()], node);
            }
        }

        let mut open = vec![0_u32; functions.len()];
        let mut to_visit = vec![(NodeId::ROOT, false), (NodeId::CUT_ROOT, false)];
        while let Some((node, is_leaving)) = to_visit.pop() {
            if let Some(index) = function_at(node) {
                if is_leaving {
                    open[index] -= 1;
                    continue;
                }
                let function = &mut functions[index];
                function.own = function.own.saturating_add(self.values(node)[metric_index]);
                if open[index] == 0 {
                    function.total = function.total.saturating_add(totals[node.index()]);
                }
                open[index] += 1;
                to_visit.push((node, true));
            }
            let mut child = first_child[node.index()];
            while child != NodeId::ROOT {
                to_visit.push((child, false));
                child = sibling[child.index()];
            }
        }
        functions
    }

    /// An empty row for each function, and the index of each frame's row.
    fn group_frames(&self) -> (Vec<FunctionTotal>, Vec<usize>) {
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
                functions.len() - 1
            })
        });
        let function_of = function_of.collect();
        (functions, function_of)
    }
}

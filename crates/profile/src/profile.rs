use std::collections::BTreeSet;
use std::mem::swap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{
    Accounting, CallCost, Comparison, Frame, FrameId, KernelBuild, Labels, Metric, Orientation,
    Unit, labels,
};

/// A node of the call tree, and so the stack that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// The parent of the outermost frame of every whole stack.
    pub const ROOT: Self = Self(0);
    /// The parent of the outermost frame of every cut stack. It stands for the frames left out.
    pub const CUT_ROOT: Self = Self(1);

    /// Nodes are numbered from 0 without gaps, and a parent comes before its children.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Edge {
    parent: NodeId,
    frame: FrameId,
}

const ROOTS: usize = 2;

/// A call tree with a value for each node and metric. Nodes are never removed, so ids stay valid.
#[derive(Clone, Debug)]
pub struct Profile {
    pub title: String,
    pub duration: Duration,
    pub accounting: Accounting,
    /// What single calls cost, where they were timed.
    pub call_costs: Vec<CallCost>,
    /// The names of the functions and modules that are drawn as the driver. If there are none,
    /// every module is.
    pub driver: BTreeSet<String>,
    pub comparison: Option<Comparison>,
    /// The index of the metric that pictures show first, and folded text shows alone.
    pub shown_metric: usize,
    pub orientation: Orientation,
    /// Those that the sites of its frames lie in. Only a merged profile has several.
    pub kernels: BTreeSet<KernelBuild>,
    /// It is dropped when a value changes, so that it is never out of date.
    pub(crate) by_site: Option<Arc<Self>>,
    metrics: Vec<Metric>,
    frames: Vec<Frame>,
    frame_ids: FxHashMap<Frame, FrameId>,
    /// How each node but the roots is reached.
    edges: Vec<Edge>,
    children: FxHashMap<Edge, NodeId>,
    /// Each node's own values, one for each metric.
    values: Vec<u64>,
    totals: Vec<u64>,
    stack_count: usize,
    revision: u64,
}

impl Profile {
    pub fn new(metrics: Vec<Metric>) -> Self {
        Self {
            title: String::new(),
            duration: Duration::ZERO,
            accounting: Accounting::default(),
            call_costs: Vec::new(),
            driver: BTreeSet::new(),
            comparison: None,
            shown_metric: 0,
            orientation: Orientation::Callees,
            kernels: BTreeSet::new(),
            by_site: None,
            frames: Vec::new(),
            frame_ids: FxHashMap::default(),
            edges: Vec::new(),
            children: FxHashMap::default(),
            values: vec![0; ROOTS * metrics.len()],
            totals: vec![0; metrics.len()],
            stack_count: 0,
            revision: 0,
            metrics,
        }
    }

    /// Gives equal frames the same id.
    pub fn intern(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            let id = u32::try_from(self.frames.len()).expect("fewer than 2^32 frames");
            self.frames.push(frame.clone());
            FrameId(id)
        })
    }

    /// Finds or makes the node of a stack. `cut` says that its outer frames were left out.
    pub fn stack(&mut self, frames_outermost_first: &[FrameId], cut: bool) -> NodeId {
        let root = if cut { NodeId::CUT_ROOT } else { NodeId::ROOT };
        frames_outermost_first
            .iter()
            .fold(root, |parent, &frame| self.child(parent, frame))
    }

    /// Finds or makes the node for `frame` called from `parent`.
    pub fn child(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        let edge = Edge { parent, frame };
        *self.children.entry(edge).or_insert_with(|| {
            let id = u32::try_from(ROOTS + self.edges.len()).expect("fewer than 2^32 nodes");
            self.edges.push(edge);
            self.values
                .resize(self.values.len() + self.metrics.len(), 0);
            NodeId(id)
        })
    }

    /// Adds to a node's own value. Sums saturate.
    pub fn add(&mut self, node: NodeId, metric_index: usize, value: u64) {
        if value == 0 {
            return;
        }
        self.by_site = None;
        self.stack_count += usize::from(!self.has_value(node));
        let total = &mut self.totals[metric_index];
        *total = total.saturating_add(value);
        let own = &mut self.values[node.index() * self.metrics.len() + metric_index];
        *own = own.saturating_add(value);
        self.revision += 1;
    }

    /// Where the next [`Self::set_by_site`] follows anyway, this saves a copy.
    pub fn drop_by_site(&mut self) {
        self.by_site = None;
    }

    /// For a value that can also fall, such as the bytes that are still allocated.
    pub fn set(&mut self, node: NodeId, metric_index: usize, value: u64) {
        let (place, had_value) = (
            node.index() * self.metrics.len() + metric_index,
            self.has_value(node),
        );
        self.by_site = None;
        let before = std::mem::replace(&mut self.values[place], value);
        let total = &mut self.totals[metric_index];
        *total = total.saturating_sub(before).saturating_add(value);
        self.stack_count += usize::from(self.has_value(node));
        self.stack_count -= usize::from(had_value);
        self.revision += u64::from(value != before);
    }

    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// For changing what a metric is called.
    pub fn metric_mut(&mut self, metric_index: usize) -> &mut Metric {
        &mut self.metrics[metric_index]
    }

    /// Adds a metric that is 0 everywhere, and gives its index.
    pub fn add_metric(&mut self, metric: Metric) -> usize {
        let rows = self
            .nodes()
            .map(|node| self.values(node).iter().copied().chain([0]));
        self.values = rows.flatten().collect();
        self.by_site = None;
        self.metrics.push(metric);
        self.totals.push(0);
        self.metrics.len() - 1
    }

    /// Turns a metric of [`Unit::Count`] into one of [`Unit::Millionths`].
    pub(crate) fn allow_fractions(&mut self, metric_index: usize) {
        if self.metrics[metric_index].unit != Unit::Count {
            return;
        }
        self.by_site = None;
        self.metrics[metric_index].unit = Unit::Millionths;
        let column = (self.values.iter_mut().skip(metric_index)).step_by(self.metrics.len());
        for value in column.chain([&mut self.totals[metric_index]]) {
            *value = value.saturating_mul(Unit::MILLION);
        }
    }

    /// Moves the frames and stacks to a profile of their own, and keeps all else.
    pub(crate) fn take_stacks(&mut self) -> Self {
        let mut taken = Self::new(self.metrics.clone());
        swap(&mut self.frames, &mut taken.frames);
        swap(&mut self.frame_ids, &mut taken.frame_ids);
        swap(&mut self.edges, &mut taken.edges);
        swap(&mut self.children, &mut taken.children);
        swap(&mut self.values, &mut taken.values);
        swap(&mut self.totals, &mut taken.totals);
        swap(&mut self.stack_count, &mut taken.stack_count);
        taken
    }

    /// `earlier` has the same metrics, and the first of this profile's nodes.
    pub(crate) fn subtract(&mut self, earlier: &Self) {
        self.by_site = None;
        let values = self.values.iter_mut().zip(&earlier.values);
        for (value, taken) in values.chain(self.totals.iter_mut().zip(&earlier.totals)) {
            *value = value.saturating_sub(*taken);
        }
        self.stack_count = self.nodes().filter(|&node| self.has_value(node)).count();
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.index()]
    }

    /// The text of each frame. It can change as the profile grows, when a namesake turns up.
    pub fn labels(&self) -> Labels {
        Labels::new(&self.frames, &self.frames_in_use())
    }

    /// The frames as they leave this profile, for a file or another profile: a namesake's number
    /// is part of its name, as in `name#2`, and nothing is left of its address.
    pub fn portable_frames(&self) -> Vec<Frame> {
        let ranks = labels::ranks(&self.frames, &self.frames_in_use());
        let portable = |(frame, rank): (&Frame, Option<usize>)| {
            let mut frame = frame.clone();
            frame.namesake = 0;
            frame.name.extend(rank.map(|rank| format!("#{rank}")));
            frame
        };
        self.frames.iter().zip(ranks).map(portable).collect()
    }

    /// For each frame, whether it is on a stack that has a value.
    pub(crate) fn frames_in_use(&self) -> Vec<bool> {
        let mut reached: Vec<bool> = self.nodes().map(|node| self.has_value(node)).collect();
        let mut in_use = vec![false; self.frames.len()];
        for (index, edge) in self.edges.iter().enumerate().rev() {
            if reached[ROOTS + index] {
                reached[edge.parent.index()] = true;
                in_use[edge.frame.index()] = true;
            }
        }
        in_use
    }

    /// Every node, parents before their children, starting with the two roots.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + use<> {
        (0..(ROOTS + self.edges.len()) as u32).map(NodeId)
    }

    /// A node's parent and its own frame, or `None` for a root.
    pub fn parent_and_frame(&self, node: NodeId) -> Option<(NodeId, FrameId)> {
        let edge = self.edges[node.index().checked_sub(ROOTS)?];
        Some((edge.parent, edge.frame))
    }

    /// Replaces `frames` with a node's stack, outermost first, and tells whether it is cut.
    pub fn path(&self, mut node: NodeId, frames: &mut Vec<FrameId>) -> bool {
        frames.clear();
        while let Some((parent, frame)) = self.parent_and_frame(node) {
            frames.push(frame);
            node = parent;
        }
        frames.reverse();
        node == NodeId::CUT_ROOT
    }

    /// A node's own values, one for each metric, without those of its children.
    pub fn values(&self, node: NodeId) -> &[u64] {
        &self.values[node.index() * self.metrics.len()..][..self.metrics.len()]
    }

    /// The nodes that have a value of their own in this metric, with that value.
    pub fn stacks(&self, metric_index: usize) -> impl Iterator<Item = (NodeId, u64)> {
        self.nodes()
            .map(move |node| (node, self.values(node)[metric_index]))
            .filter(|&(_, value)| value > 0)
    }

    /// The number of nodes with a value of their own in any metric.
    pub fn stack_count(&self) -> usize {
        self.stack_count
    }

    pub fn total(&self, metric_index: usize) -> u64 {
        self.totals[metric_index]
    }

    /// Changes whenever a value does, so that views can skip a redraw.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether a stack ends at the node, in any metric.
    pub fn has_value(&self, node: NodeId) -> bool {
        self.values(node).iter().any(|&value| value > 0)
    }
}

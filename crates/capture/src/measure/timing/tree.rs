//! The programs' call tree, with the frames that each node stands for.

use kflame_profile::{CUT_MARK, Frame, FrameKind, NodeId, Profile, UNKNOWN};
use rustc_hash::FxHashMap;

use super::figures::Figures;
use super::paths::{self, Between};
use super::results::{Gain, Gains};
use super::{CPU, WALL};
use crate::bpf::types::{call_link, node_kind, node_record, node_stats};
use crate::stacks::{News, Stack, origins};

/// For a sleep whose frames were not taken.
const ASLEEP: &str = "[asleep]";
const WOKEN_BY: &str = "[woken by]";

#[derive(Clone, Default)]
pub(super) struct Node {
    /// The programs' number for it.
    pub number: u32,
    /// An index into the tree's nodes, and always a lower one than this node's.
    pub parent: Option<usize>,
    /// `None` for a sleep.
    pub hook: Option<usize>,
    /// The values of `--by` at its root.
    pub label: Option<String>,
    pub stats: node_stats,
    /// Only for a copy of a node under the values of a result. The programs never see it.
    pub of_results: Option<Box<Gain>>,
    /// What it adds to its parent's path, outermost first.
    frames: Vec<Frame>,
    cut: bool,
    /// Its parent's function has left the stack by a tail call.
    replaces_parent: bool,
    /// Its place in the profile, and what has been added there.
    drawn: Option<(NodeId, node_stats)>,
}

#[derive(Default)]
pub(super) struct CallTree {
    pub nodes: Vec<Node>,
    by_number: FxHashMap<u32, usize>,
    hooked: Vec<Frame>,
    /// The hooks whose outermost calls are left out of the profile, with all beneath them.
    undrawn_roots: Vec<usize>,
    frames: Vec<Frame>,
    stacks: Vec<Stack>,
    stack_by_counter: FxHashMap<u32, usize>,
    wakers: FxHashMap<u32, Vec<u32>>,
    /// By the labels of a result, and the index of the node that is copied.
    copies: FxHashMap<(Vec<String>, usize), usize>,
}

impl CallTree {
    /// `hooked` is each hook's own frame.
    pub fn new(hooked: Vec<Frame>) -> Self {
        Self {
            hooked,
            ..Self::default()
        }
    }

    pub fn draw_only_roots(&mut self, is_drawn: impl Fn(&Frame) -> bool) {
        let hooks = 0..self.hooked.len();
        self.undrawn_roots = hooks.filter(|&it| !is_drawn(&self.hooked[it])).collect();
    }

    pub fn update(&mut self, news: News, new_nodes: &[node_record], figures: &Figures) {
        self.frames.extend(news.frames);
        self.stacks.extend(news.buckets);
        self.stack_by_counter.extend(news.counters);
        self.wakers.extend(news.origins);
        for record in new_nodes {
            let node = self.new_node(record);
            self.by_number.insert(record.node, self.nodes.len());
            self.nodes.push(node);
        }
        for node in self.nodes.iter_mut().filter(|it| it.of_results.is_none()) {
            node.stats = figures.of(node.number);
        }
    }

    pub fn add_results(&mut self, gains: Gains) {
        for (labels, by_node) in gains {
            for (number, gain) in by_node {
                let Some(&original) = self.by_number.get(&number) else {
                    continue;
                };
                let index = self.copy(original, &labels);
                let node = &mut self.nodes[index];
                let sum = node.of_results.get_or_insert_default();
                sum.add(&gain);
                node.stats = sum.stats;
            }
        }
    }

    fn copy(&mut self, original: usize, labels: &[String]) -> usize {
        let key = (labels.to_vec(), original);
        if let Some(&known) = self.copies.get(&key) {
            return known;
        }
        let mut node = Node {
            label: label_of(labels.iter().map(String::as_str)),
            of_results: Some(Box::default()),
            drawn: None,
            ..self.nodes[original].clone()
        };
        node.parent = node.parent.map(|parent| self.copy(parent, labels));
        if node.parent.is_none() {
            node.frames.splice(..0, labels.iter().map(Frame::marker));
        }
        self.nodes.push(node);
        self.copies.insert(key, self.nodes.len() - 1);
        self.nodes.len() - 1
    }

    /// Adds time that the programs never got to charge. No update may follow.
    pub fn charge(&mut self, number: u32, time_ns: u64) {
        if let Some(&index) = self.by_number.get(&number) {
            let node = &mut self.nodes[index];
            node.stats.own[WALL] += time_ns;
            node.stats.own[CPU] += node.hook.map_or(0, |_| time_ns);
        }
    }

    pub fn calls_by_hook(&self) -> Vec<u64> {
        let mut calls = vec![0; self.hooked.len()];
        for node in &self.nodes {
            if let Some(hook) = node.hook {
                calls[hook] += node.stats.calls;
            }
        }
        calls
    }

    pub fn root_calls(&self) -> u64 {
        let roots = self.nodes.iter().filter(|node| node.parent.is_none());
        roots.map(|node| node.stats.calls).sum()
    }

    /// The node, and then its ancestors.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = &Node> {
        let parent = |&node: &&Node| node.parent.map(|parent| &self.nodes[parent]);
        std::iter::successors(Some(&self.nodes[index]), parent)
    }

    /// Always the same profile, whose metrics are wall, cpu, sleep, calls and the counters.
    pub fn add_to(&mut self, profile: &mut Profile, counter_measures: &[usize], scale: u64) {
        for index in 0..self.nodes.len() {
            let above = self.nodes[index]
                .parent
                .and_then(|parent| self.nodes[parent].drawn);
            let node = &mut self.nodes[index];
            let is_left_out = match node.parent {
                Some(_) => above.is_none(),
                None => node.hook.is_some_and(|it| self.undrawn_roots.contains(&it)),
            };
            if is_left_out {
                continue;
            }
            let (place, drawn) = node.drawn.get_or_insert_with(|| {
                let frames: Vec<_> = node
                    .frames
                    .iter()
                    .map(|it| profile.intern(it.clone()))
                    .collect();
                let place = match above {
                    Some((parent, _)) => frames
                        .iter()
                        .fold(parent, |at, &frame| profile.child(at, frame)),
                    None => profile.stack(&frames, node.cut),
                };
                (place, node_stats::default())
            });
            let gained = |measure: usize| node.stats.own[measure] - drawn.own[measure];
            // A running node's two times are equal, so one reading serves and they always add up.
            let (cpu, sleep) = match node.hook {
                Some(_) => (gained(WALL), 0),
                None => (0, gained(WALL)),
            };
            let basics = [cpu + sleep, cpu, sleep, node.stats.calls - drawn.calls];
            let values = basics
                .into_iter()
                .chain(counter_measures.iter().map(|&it| gained(it)));
            for (metric, value) in values.enumerate().filter(|&(_, value)| value > 0) {
                profile.add(*place, metric, value.saturating_mul(scale));
            }
            *drawn = node.stats;
        }
    }

    fn new_node(&self, record: &node_record) -> Node {
        let (key, kind) = (record.key, node_kind(record.key.kind));
        let parent = self.by_number.get(&key.parent).copied();
        let stack = self
            .stack_by_counter
            .get(&key.stack)
            .map(|&it| &self.stacks[it]);
        let frame = |&number: &u32| self.frames[number as usize].clone();
        let mut node = Node {
            number: record.node,
            parent,
            hook: (kind != node_kind::NODE_SLEEP).then_some(key.hook as usize),
            label: parent.and_then(|parent| self.nodes[parent].label.clone()),
            ..Node::default()
        };
        if kind == node_kind::NODE_ROOT {
            node.cut = stack.is_none_or(|stack| stack.cut);
            node.frames
                .extend(stack.iter().flat_map(|it| &it.labels).map(frame));
            node.label = label_of(node.frames.iter().map(|it| &*it.name));
            node.frames.extend(
                stack
                    .iter()
                    .flat_map(|it| it.frames.iter().rev())
                    .map(frame),
            );
        }
        if let Some(parent) = parent {
            let stack = stack.map(|it| Vec::from_iter(it.frames.iter().map(frame)));
            (node.frames, node.replaces_parent) = match (call_link(key.stack), stack) {
                (call_link::LINK_CALLED, _) => (Vec::new(), false),
                (call_link::LINK_JUMPED, _) => (Vec::new(), true),
                (_, Some(stack)) => self.frames_beneath(parent, stack),
                (_, None) if node.hook.is_some() => (vec![Frame::marker(CUT_MARK)], false),
                (_, None) => (Vec::new(), false),
            };
        }
        match node.hook {
            Some(hook) => node.frames.extend(self.hooked.get(hook).cloned()),
            None if node.frames.is_empty() => node.frames.push(Frame::kernel(ASLEEP)),
            None => {}
        }
        if node.hook.is_none() && key.hook != 0 {
            node.frames.push(Frame::marker(WOKEN_BY));
            match self.wakers.get(&origins::key(key.hook)) {
                Some(waker) => node.frames.extend(waker.iter().rev().map(frame)),
                None => node.frames.push(Frame::marker(UNKNOWN)),
            }
        }
        node
    }

    /// The part of a stack that lies beneath a node, outermost first, and whether that node's
    /// function has left the stack.
    fn frames_beneath(&self, parent: usize, mut stack: Vec<Frame>) -> (Vec<Frame>, bool) {
        let mut known = Vec::new();
        let mut is_replaced = false;
        for node in self.lineage(parent) {
            known.extend(node.frames.iter().rev().skip(is_replaced.into()));
            is_replaced = node.replaces_parent;
        }
        let is_on_stack = |it: &&&Frame| matches!(it.kind, FrameKind::Kernel | FrameKind::Bpf);
        known.truncate(known.iter().take_while(is_on_stack).count());
        let found = paths::between(&stack, &known);
        match found {
            Between::UnderCall(count) | Between::UnderTailCall(count) => stack.truncate(count),
            Between::Unknown => stack.push(Frame::marker(CUT_MARK)),
        }
        stack.reverse();
        (stack, matches!(found, Between::UnderTailCall(_)))
    }
}

/// The values of `--by`, as a table has them.
fn label_of<'a>(labels: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(Vec::from_iter(labels).join(", ")).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_that_is_left_out_takes_its_callees_with_it() {
        let mut tree = CallTree::new(["a", "b"].map(Frame::kernel).into());
        for (parent, hook, wall) in [(None, 1, 1), (Some(0), 1, 2), (None, 0, 4), (Some(2), 1, 8)] {
            let mut stats = node_stats::default();
            stats.own[WALL] = wall;
            tree.nodes.push(Node {
                parent,
                hook: Some(hook),
                stats,
                frames: vec![tree.hooked[hook].clone()],
                ..Node::default()
            });
        }
        tree.draw_only_roots(|frame| frame.name == "a");
        let mut profile = Profile::new(crate::TimingOptions::default().metrics());
        tree.add_to(&mut profile, &[], 1);
        assert_eq!(profile.total(0), 12);
    }
}

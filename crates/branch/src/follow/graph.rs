//! Sums a trace into a profile, by instructions, calls and time.
//!
//! What runs beneath a frame whose call was not seen is kept in a tree of its own until that frame
//! ends, because only its return tells who called it.

use kflame_profile::{FrameId, Metric, NO_STACK, NodeId, Profile, Unit};
use rustc_hash::FxHashMap;

use super::sleeps::Sleeps;
use super::tree::{NodeIndex, Tree};
use super::{Follower, GAP_MARK, Now, Run, is_call, label, task_name};
use crate::decode::{TraceKind, kind_of};
use crate::flow::Gap;
use crate::machine::{Call, FunctionId, How};
use crate::recording::Recording;

const INSTRUCTIONS: usize = 0;
const CALLS: usize = 1;
const TIME: usize = 2;

#[derive(Default)]
struct Thread {
    /// One for each open frame that is outermost or was found.
    trees: Vec<Tree>,
    /// Each open frame's node, in the innermost tree that holds it.
    path: Vec<NodeIndex>,
    /// The tree of the frame that has just ended.
    ended: Option<Tree>,
    /// Where in the profile the outermost tree belongs.
    top: Option<NodeId>,
    /// The program that it ran at its last gap, unless its stack has since begun afresh.
    gap_in: Option<u32>,
    /// Instructions since the last timestamp whose trees have gone into the profile.
    untimed: FxHashMap<NodeId, u64>,
    clock: Option<u64>,
}

pub struct Graph {
    profile: Profile,
    frames: FxHashMap<FunctionId, FrameId>,
    /// Only a trace with timestamps of its own has them, and the metric `time`.
    sleeps: Option<Sleeps>,
    current: Thread,
    current_number: usize,
    /// The current thread's place is empty.
    threads: Vec<Thread>,
}

impl Graph {
    pub const METRICS: [&str; 3] = ["instructions", "calls", "time"];

    pub fn new(recording: &Recording) -> Self {
        let has_times = matches!(kind_of(recording), Ok(TraceKind::Pt));
        let mut metrics = Vec::from_iter(Self::METRICS[..TIME].iter().copied().map(Metric::count));
        metrics.extend(has_times.then(|| Metric::new(Self::METRICS[TIME], Unit::Nanoseconds)));
        Self {
            profile: Profile::new(metrics),
            frames: FxHashMap::default(),
            sleeps: has_times.then(|| Sleeps::new(&recording.index.notes)),
            current: Thread::default(),
            current_number: 0,
            threads: vec![Thread::default()],
        }
    }

    pub fn finish(mut self, now: &Now) -> Profile {
        self.settle(now);
        self.profile
    }

    /// No caller turned up for the frame that ended.
    #[inline]
    fn settle(&mut self, now: &Now) {
        if self.current.ended.is_some() {
            self.merge_ended(now);
        }
    }

    fn merge_ended(&mut self, now: &Now) {
        let (thread, profile) = (&mut self.current, &mut self.profile);
        let ended = thread.ended.take().unwrap_or_default();
        if let (Some(outer), Some(&at)) = (thread.trees.last_mut(), thread.path.last()) {
            return outer.graft(at, &ended);
        }
        ended.visit(thread.top.unwrap_or(NodeId::ROOT), |parent, it| {
            let intern = || profile.intern(now.functions.frame(it.function).clone());
            let frame = *self.frames.entry(it.function).or_insert_with(intern);
            let node = profile.child(parent, frame);
            profile.add(node, INSTRUCTIONS, it.instructions);
            profile.add(node, CALLS, it.calls);
            profile.add(node, TIME, it.time);
            if it.untimed > 0 && self.sleeps.is_some() {
                *thread.untimed.entry(node).or_default() += it.untimed;
            }
            node
        });
    }

    fn top(&mut self, now: &Now) -> NodeId {
        // A thread names itself only after its outermost frames have begun.
        let recording = now.functions.recording;
        let name = task_name(
            recording,
            now.task.tid,
            recording.history.program_end(now.space),
        );
        let task = self.profile.intern(label(name));
        let mut frames = vec![task];
        if self.current.gap_in == Some(now.space.program) {
            frames.push(self.profile.intern(label(GAP_MARK)));
        }
        self.profile.stack(&frames, false)
    }

    fn begin_tree(&mut self, now: &Now, call: &Call) -> NodeIndex {
        let is_caller = call.how == How::Found { is_caller: true };
        let callee = self.current.ended.take_if(|_| is_caller);
        self.settle(now);
        if self.current.trees.is_empty() && callee.is_none() {
            self.current.gap_in.take_if(|_| is_call(call));
            self.current.top = Some(self.top(now));
        }
        let mut tree = callee.unwrap_or_default();
        let root = tree.add_root(call.function);
        self.current.trees.push(tree);
        root
    }

    /// Shares time among the instructions that ran in it. If none did, the innermost frame waited.
    fn spread(&mut self, time: u64) {
        let thread = &mut self.current;
        let of_tree = |tree: &Tree| -> u64 {
            let nodes = tree.untimed.iter().map(|&it| &tree.nodes[it as usize]);
            nodes.map(|it| it.untimed).sum()
        };
        let trees = thread.trees.iter().chain(&thread.ended);
        let mut unpaid: u64 = (trees.map(of_tree).chain(thread.untimed.values().copied())).sum();
        let mut rest = time;
        let mut share = |instructions: u64| {
            let share = (u128::from(rest) * u128::from(instructions) / u128::from(unpaid)) as u64;
            (rest, unpaid) = (rest - share, unpaid - instructions);
            share
        };
        for tree in thread.trees.iter_mut().chain(&mut thread.ended) {
            for index in tree.untimed.drain(..) {
                let node = &mut tree.nodes[index as usize];
                node.time = (node.time).saturating_add(share(std::mem::take(&mut node.untimed)));
            }
        }
        for (node, instructions) in std::mem::take(&mut thread.untimed) {
            self.profile.add(node, TIME, share(instructions));
        }
        if let (Some(tree), Some(&at)) = (thread.trees.last_mut(), thread.path.last()) {
            let node = &mut tree.nodes[at as usize];
            node.time = node.time.saturating_add(rest);
        }
    }
}

fn has_own_tree(stack: &[Call]) -> bool {
    stack.len() == 1 || !is_call(&stack[stack.len() - 1])
}

impl Follower for Graph {
    fn thread(&mut self, now: &mut Now) {
        self.settle(now);
        std::mem::swap(&mut self.current, &mut self.threads[self.current_number]);
        std::mem::swap(&mut self.current, now.own(&mut self.threads));
        self.current_number = now.thread.0;
    }

    fn time(&mut self, now: &mut Now, time: u64) {
        let Some(sleeps) = &self.sleeps else { return };
        let since = self.current.clock.unwrap_or(time);
        self.current.clock = Some(time.max(since));
        self.spread(sleeps.awake(now.task, since..time));
    }

    #[inline]
    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        let call = &stack[stack.len() - 1];
        let root = has_own_tree(stack).then(|| self.begin_tree(now, call));
        self.settle(now);
        let Thread { trees, path, .. } = &mut self.current;
        let tree = trees.last_mut().expect("the outermost frame has a tree");
        let node = root.unwrap_or_else(|| tree.child(path[path.len() - 1], call.function));
        tree.nodes[node as usize].calls += u64::from(is_call(call));
        path.push(node);
    }

    #[inline]
    fn popping(&mut self, now: &mut Now, stack: &[Call]) {
        self.settle(now);
        self.current.path.pop();
        if has_own_tree(stack) {
            self.current.ended = self.current.trees.pop();
        }
    }

    #[inline]
    fn run(&mut self, now: &mut Now, _: &[Call], run: Run) {
        let Thread { trees, path, .. } = &mut self.current;
        if let (Some(tree), Some(&at)) = (trees.last_mut(), path.last()) {
            return tree.count(at, run.instructions.into());
        }
        let (top, frame) = (self.top(now), self.profile.intern(label(NO_STACK)));
        let node = self.profile.child(top, frame);
        (self.profile).add(node, INSTRUCTIONS, run.instructions.into());
    }

    fn gap(&mut self, now: &mut Now, _: Gap) {
        self.settle(now);
        self.current.gap_in = Some(now.space.program);
        self.current.clock = None;
    }
}

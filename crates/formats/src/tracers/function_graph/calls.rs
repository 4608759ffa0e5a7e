//! Follows one task's entries and exits, and adds up what `kflame cost` would.

use kflame_profile::{CUT_MARK, CallCost, Frame, FrameId, NodeId};
use rustc_hash::FxHashMap;

use super::line::Mark;
use crate::ReadError;
use crate::limits::{self, Bounded};

pub const WALL: &str = "wall";

/// A line of the log that is about a call.
#[derive(Clone, Copy)]
pub struct Step {
    pub mark: Mark<FrameId>,
    pub depth: usize,
    pub duration: Option<u64>,
}

struct OpenCall {
    function: FrameId,
    node: NodeId,
    depth: usize,
    in_callees: u64,
}

/// The calls of a task that have not returned, outermost first.
#[derive(Default)]
pub struct Stack(Vec<OpenCall>);

impl Stack {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `step` can be its next line.
    pub fn goes_on_with(&self, step: &Step) -> bool {
        self.0.last().is_some_and(|last| match step.mark {
            Mark::Exit(name) => {
                last.depth == step.depth && name.is_none_or(|it| it == last.function)
            }
            _ => last.depth + 1 == step.depth,
        })
    }
}

#[derive(Default)]
pub struct Calls {
    pub tree: Bounded,
    /// Each node's own time and its calls. Only the end shows whether the log has times.
    pub values: FxHashMap<NodeId, [u64; 2]>,
    pub costs: FxHashMap<FrameId, CallCost>,
    pub entered: u64,
    pub timed: u64,
    pub without_entry: u64,
    pub without_exit: u64,
    /// Places where lines must be missing.
    pub gaps: u64,
    open: usize,
}

impl Calls {
    pub fn step(&mut self, stack: &mut Stack, step: Step) -> Result<(), ReadError> {
        let is_exit = matches!(step.mark, Mark::Exit(_));
        let missed_exits = self.abandon(stack, step.depth + usize::from(is_exit));
        self.gaps += u64::from(missed_exits);
        match step.mark {
            Mark::Entry(function) => self.enter(stack, function, step.depth)?,
            Mark::Leaf(function) => {
                self.enter(stack, function, step.depth)?;
                self.leave(stack, step.duration);
            }
            Mark::Exit(_) if stack.goes_on_with(&step) => self.leave(stack, step.duration),
            // Its time includes callees that the log lacks, so `cost` would not count it either.
            Mark::Exit(_) => {
                self.without_entry += 1;
                self.gaps += u64::from(!stack.is_empty() && !missed_exits);
                if stack.0.last().is_some_and(|it| it.depth == step.depth) {
                    self.abandon(stack, 0);
                }
            }
        }
        Ok(())
    }

    /// Ends the calls at `depth` and beneath, whose exits will not come. Tells if there were any.
    pub fn abandon(&mut self, stack: &mut Stack, depth: usize) -> bool {
        let before = self.without_exit;
        while stack.0.last().is_some_and(|it| it.depth >= depth) {
            self.without_exit += 1;
            self.leave(stack, None);
        }
        self.without_exit > before
    }

    fn enter(
        &mut self,
        stack: &mut Stack,
        function: FrameId,
        depth: usize,
    ) -> Result<(), ReadError> {
        let caller = match stack.0.last() {
            None if depth == 0 => NodeId::ROOT,
            None => NodeId::CUT_ROOT,
            // An interrupt between a call's line and its change of depth skips one level.
            Some(caller) if depth <= caller.depth + 2 => caller.node,
            Some(caller) => {
                let mark = self.tree.intern(Frame::marker(CUT_MARK))?;
                self.tree.child(caller.node, mark)?
            }
        };
        let node = self.tree.child(caller, function)?;
        stack.0.push(OpenCall {
            function,
            node,
            depth,
            in_callees: 0,
        });
        self.open += 1;
        self.entered += 1;
        // A cut mark can come before each call.
        limits::DEPTH.check(2 * stack.0.len())?;
        limits::OPEN_CALLS.check(self.open)
    }

    /// A call of unknown duration has the time of its callees, and none of its own.
    fn leave(&mut self, stack: &mut Stack, duration: Option<u64>) {
        let Some(call) = stack.0.pop() else { return };
        self.open -= 1;
        let total = duration.unwrap_or(call.in_callees);
        let own = total.saturating_sub(call.in_callees);
        if let Some(caller) = stack.0.last_mut() {
            caller.in_callees = caller.in_callees.saturating_add(total);
        }
        let [wall, calls] = self.values.entry(call.node).or_default();
        (*wall, *calls) = (wall.saturating_add(own), *calls + 1);

        let cost = self.costs.entry(call.function).or_default();
        cost.calls += 1;
        cost.own = cost.own.saturating_add(own);
        if stack.0.iter().all(|it| it.function != call.function) {
            cost.total = cost.total.saturating_add(total);
        }
        if let Some(duration) = duration {
            self.timed += 1;
            cost.sum = cost.sum.saturating_add(duration);
            cost.max = cost.max.max(duration);
            cost.histogram.record(duration);
        }
    }
}

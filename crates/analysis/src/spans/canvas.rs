//! Draws the stacks of a span report. Their values can fall, so all are drawn anew each time.

use kflame_capture::{SpanReport, SpanStack};
use kflame_kernel::{Driver, machinery};
use kflame_profile::{CUT_MARK, Frame, FrameKind, NO_STACK, NodeId, Profile};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Canvas {
    /// The stacks may have been taken deeper, to tell whose they are.
    depth: usize,
    /// Their modules, and their functions that are built in
    drivers: Option<FxHashSet<(bool, String)>>,
    /// By stack. `None` for one that is left out.
    nodes: Vec<Option<NodeId>>,
    sums: FxHashMap<(NodeId, usize), u64>,
}

/// Whether it is a module's, and the module's name or else its own.
fn owner(module: &Option<String>, name: &str) -> (bool, String) {
    (module.is_some(), module.as_deref().unwrap_or(name).into())
}

/// Innermost first, with the hooked function.
pub(super) fn frames<'a>(
    report: &'a SpanReport,
    stack: &'a SpanStack,
) -> impl Iterator<Item = &'a Frame> + Clone {
    let callers = stack.callers.iter().map(|&it| &report.frames[it as usize]);
    stack.hooked.iter().chain(callers)
}

pub(super) fn labels<'a>(
    report: &'a SpanReport,
    stack: &'a SpanStack,
) -> impl Iterator<Item = &'a Frame> {
    stack.labels.iter().map(|&it| &report.frames[it as usize])
}

/// The values of `--by`, as a table has them.
pub(super) fn by(report: &SpanReport, stack: &SpanStack) -> Option<String> {
    let names: Vec<_> = labels(report, stack).map(|it| &*it.name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

impl Canvas {
    pub(super) fn new(depth: usize, drivers: &[Driver]) -> Self {
        let functions = drivers.iter().flat_map(|it| &it.functions);
        Self {
            depth,
            drivers: (!drivers.is_empty())
                .then(|| functions.map(|it| owner(&it.module, &it.name)).collect()),
            nodes: Vec::new(),
            sums: FxHashMap::default(),
        }
    }

    /// Gives a node to each stack that is new. `path` gives its labels, outermost first, and its
    /// frames, innermost first; or `None` to leave it out.
    pub(super) fn place<'a>(
        &mut self,
        report: &'a SpanReport,
        profile: &mut Profile,
        mut path: impl FnMut(&'a SpanStack) -> Option<(Vec<Frame>, Vec<&'a Frame>)>,
    ) {
        for stack in &report.stacks[self.nodes.len()..] {
            let path = path(stack).filter(|it| self.is_wanted(&it.1));
            let node = path.map(|(labels, frames)| self.node(profile, labels, frames, stack.cut));
            self.nodes.push(node);
        }
    }

    fn is_wanted(&self, frames: &[&Frame]) -> bool {
        // What an interrupt does is not the doing of the driver that it broke into, but a mark
        // leads on to whoever queued the work.
        let parts = frames.split(|it| it.kind == FrameKind::Label && it.name != CUT_MARK);
        let own = parts.flat_map(|part| {
            part.iter()
                .take_while(|it| !machinery::starts_interrupt(&it.name))
        });
        let mut in_kernel = own.filter(|it| it.kind == FrameKind::Kernel);
        (self.drivers.as_ref())
            .is_none_or(|all| in_kernel.any(|it| all.contains(&owner(&it.module, &it.name))))
    }

    fn node(
        &self,
        profile: &mut Profile,
        labels: Vec<Frame>,
        frames: Vec<&Frame>,
        mut cut: bool,
    ) -> NodeId {
        let mut frames: Vec<Frame> = frames.into_iter().cloned().collect();
        let is_own = |it: &&Frame| {
            matches!(it.kind, FrameKind::Kernel | FrameKind::Bpf) || it.name == CUT_MARK
        };
        let own = frames.iter().take_while(is_own).count();
        if own > self.depth {
            let is_followed = own < frames.len();
            frames.splice(
                self.depth..own,
                is_followed.then(|| Frame::marker(CUT_MARK)),
            );
            cut |= !is_followed;
        } else if frames.is_empty() {
            frames.push(Frame::marker(NO_STACK));
        }
        let path = labels.into_iter().chain(frames.into_iter().rev());
        let path: Vec<_> = path.map(|it| profile.intern(it)).collect();
        profile.stack(&path, cut)
    }

    /// The stacks that have been placed, and are not left out.
    pub(super) fn placed<'a>(&self, report: &'a SpanReport) -> Vec<(&'a SpanStack, NodeId)> {
        let pairs = report.stacks.iter().zip(&self.nodes);
        pairs
            .filter_map(|(stack, node)| Some((stack, (*node)?)))
            .collect()
    }

    /// One value for each metric, from the first on.
    pub(super) fn add(&mut self, node: NodeId, values: &[u64]) {
        for (metric, &value) in values.iter().enumerate() {
            let sum = self.sums.entry((node, metric)).or_default();
            *sum = sum.saturating_add(value);
        }
    }

    /// Also takes the hits of the stacks that are left out off the accounting.
    pub(super) fn finish(&mut self, report: &SpanReport, profile: &mut Profile) {
        let every = profile.accounting.every.max(1);
        for ((node, metric), sum) in self.sums.drain() {
            profile.set(node, metric, sum.saturating_mul(every));
        }
        profile
            .call_costs
            .iter_mut()
            .for_each(|it| it.every = every);
        let mut left_out = vec![0; report.names.len()];
        for (stack, _) in report
            .stacks
            .iter()
            .zip(&self.nodes)
            .filter(|it| it.1.is_none())
        {
            left_out[stack.hook] += stack.figures.hits;
        }
        let accounting = &mut profile.accounting;
        for (name, hits) in report.names.iter().zip(left_out).filter(|it| it.1 > 0) {
            let target = accounting
                .targets
                .iter_mut()
                .find(|it| it.name == *name && it.counted >= hits);
            target.into_iter().for_each(|it| it.counted -= hits);
            accounting.counted = accounting.counted.saturating_sub(hits);
            accounting.hits = accounting.hits.saturating_sub(hits);
            accounting.left_out += hits;
        }
        accounting.remembered = accounting.remembered.min(accounting.counted);
    }
}

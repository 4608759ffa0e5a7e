//! Derives the profile to show from one whose frames have offsets.

use kflame_profile::{Frame, FrameId, FrameKind, NodeId, Owner, Profile, UNKNOWN};
use rustc_hash::FxHashMap;

use super::debug_files::{DebugFiles, Position};

/// How the kernel's entry points for interrupts and exceptions begin, on x86-64 and arm64.
const ENTRY_POINTS: [&str; 7] = [
    "asm_sysvec_",
    "asm_exc_",
    "asm_common_interrupt",
    "asm_spurious_interrupt",
    "asm_fred_entrypoint_",
    "el1h_64_",
    "el1t_64_",
];

/// What the offset of a stack's innermost frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Innermost {
    /// The instruction that a sample interrupted.
    Sampled,
    /// A return address, like those further out.
    Calling,
}

/// Follows one raw profile as it grows, and keeps one shown profile up with it.
pub struct Expander {
    files: DebugFiles,
    innermost: Position,
    keep_offsets: bool,
    expansions: FxHashMap<(FrameId, Position), Vec<FrameId>>,
    /// For each raw node, the shown node of its callers. Its own frame is left out, since that
    /// can expand in two ways.
    callers: Vec<NodeId>,
    /// The raw values that have been added, for each node and metric.
    added: Vec<u64>,
    /// For the name of each shown function, whether it has been seen in the driver alone.
    only_in_driver: FxHashMap<String, bool>,
}

impl Expander {
    pub fn new(files: DebugFiles, innermost: Innermost, keep_offsets: bool) -> Self {
        Self {
            files,
            innermost: match innermost {
                Innermost::Sampled => Position::Interrupted,
                Innermost::Calling => Position::Calling,
            },
            keep_offsets,
            expansions: FxHashMap::default(),
            callers: Vec::new(),
            added: Vec::new(),
            only_in_driver: FxHashMap::default(),
        }
    }

    /// Adds what is new in `raw` to `shown`, which has the same metrics and began empty.
    pub fn update(&mut self, raw: &Profile, shown: &mut Profile) {
        if self.files.drop_replaced() {
            self.expansions.clear();
            self.callers.clear();
        }
        for node in raw.nodes().skip(self.callers.len()) {
            let callers = match raw.parent_and_frame(node) {
                Some((parent, frame)) => self.place(raw, shown, parent, caller(raw.frame(frame))),
                None => node,
            };
            self.callers.push(callers);
        }
        let metrics = raw.metrics().len();
        self.added.resize(raw.nodes().len() * metrics, 0);
        for node in raw.nodes() {
            let row = node.index() * metrics..(node.index() + 1) * metrics;
            if self.added[row.clone()] == *raw.values(node) {
                continue;
            }
            let place = self.place(raw, shown, node, self.innermost);
            let pairs = self.added[row].iter_mut().zip(raw.values(node));
            for (metric, (added, &value)) in pairs.enumerate() {
                let others = shown.values(place)[metric].saturating_sub(*added);
                shown.set(place, metric, others.saturating_add(value));
                *added = value;
            }
        }
        self.describe(raw, shown);
    }

    /// What has gone wrong with debug files since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.files.warnings)
    }

    fn describe(&self, raw: &Profile, shown: &mut Profile) {
        shown.title.clone_from(&raw.title);
        shown.duration = raw.duration;
        shown.accounting.clone_from(&raw.accounting);
        shown.call_costs.clone_from(&raw.call_costs);
        shown.comparison.clone_from(&raw.comparison);
        shown.shown_metric = raw.shown_metric;
        shown.orientation = raw.orientation;
        shown.driver.clone_from(&raw.driver);
        // A built-in driver is known by names alone, so a helper that other code inlines too
        // cannot be counted as its own.
        let own = self.only_in_driver.iter().filter(|&(_, &only)| only);
        shown.driver.extend(own.map(|(name, _)| name.clone()));
    }

    /// The shown node for a raw one.
    fn place(&mut self, raw: &Profile, shown: &mut Profile, node: NodeId, at: Position) -> NodeId {
        let Some((_, frame)) = raw.parent_and_frame(node) else {
            return node;
        };
        if !self.expansions.contains_key(&(frame, at)) {
            let frames = self.expand(raw.frame(frame), at);
            self.note_owner(raw, &frames);
            let ids = frames.into_iter().map(|it| shown.intern(it)).collect();
            self.expansions.insert((frame, at), ids);
        }
        let frames = self.expansions[&(frame, at)].iter();
        frames.fold(self.callers[node.index()], |at, &it| shown.child(at, it))
    }

    /// The frame itself comes first.
    fn expand(&mut self, frame: &Frame, position: Position) -> Vec<Frame> {
        let mut levels = match frame.kind {
            FrameKind::Kernel => self.files.levels(frame, position).into_iter(),
            _ => Vec::new().into_iter(),
        };
        let function = Frame {
            offset: frame.offset.filter(|_| self.keep_offsets),
            source: levels.next().and_then(|it| it.source),
            ..frame.clone()
        };
        let inlined = levels.map(|level| Frame {
            module: frame.module.clone(),
            inlined: true,
            source: level.source,
            ..Frame::kernel(level.name.unwrap_or_else(|| UNKNOWN.into()))
        });
        std::iter::once(function).chain(inlined).collect()
    }

    fn note_owner(&mut self, raw: &Profile, frames: &[Frame]) {
        if raw.driver.is_empty() {
            return;
        }
        let in_driver = raw.owner(&frames[0]) == Owner::Driver;
        for frame in frames {
            if raw.owner(frame) != Owner::Driver {
                let only = self.only_in_driver.entry(frame.name.clone());
                *only.or_insert(true) &= in_driver;
            }
        }
    }
}

/// Where the frame before this one stands.
fn caller(callee: &Frame) -> Position {
    match ENTRY_POINTS.iter().any(|it| callee.name.starts_with(it)) {
        true => Position::Interrupted,
        false => Position::Calling,
    }
}

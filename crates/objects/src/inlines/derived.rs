//! Keeps a profile up with a raw one, each of whose frames stands for one or more of its own.

use kflame_profile::{Frame, FrameId, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::debug_files::Position;

#[derive(Default)]
pub(super) struct Derived {
    expansions: FxHashMap<(FrameId, Position), Vec<FrameId>>,
    /// For each raw node, the derived node of its callers. Its own frame is left out, since that
    /// can expand in two ways.
    callers: Vec<NodeId>,
    /// The raw values that have been added, for each node and metric.
    added: Vec<u64>,
    /// For each raw node that has had a value, where that goes.
    places: Vec<Option<NodeId>>,
    /// By the index into `added`: the parts that went elsewhere, before frames were expanded anew.
    left_behind: FxHashMap<usize, Vec<(NodeId, u64)>>,
}

impl Derived {
    /// Adds what is new in `raw` to `derived`, which has the same metrics and began empty.
    pub fn update(
        &mut self,
        raw: &Profile,
        derived: &mut Profile,
        innermost: Position,
        expand: &mut impl FnMut(&Frame, Position) -> Vec<Frame>,
    ) {
        for node in raw.nodes().skip(self.callers.len()) {
            let callers = raw.parent_and_frame(node).map_or(node, |(parent, frame)| {
                let at = Position::beneath(raw.frame(frame));
                self.place(raw, derived, parent, at, expand)
            });
            self.callers.push(callers);
        }
        let metrics = raw.metrics().len();
        self.added.resize(raw.nodes().len() * metrics, 0);
        self.places.resize(raw.nodes().len(), None);
        for node in raw.nodes() {
            let start = node.index() * metrics;
            if self.added[start..start + metrics] == *raw.values(node) {
                continue;
            }
            let place = self.place(raw, derived, node, innermost, expand);
            self.places[node.index()] = Some(place);
            for (metric, &value) in raw.values(node).iter().enumerate() {
                let added = std::mem::replace(&mut self.added[start + metric], value);
                derived.add(place, metric, value.saturating_sub(added));
                let mut fall = added.saturating_sub(value);
                let mut here = (place, fall);
                let earlier = self.left_behind.get_mut(&(start + metric));
                for (place, part) in earlier.into_iter().flatten().chain([&mut here]) {
                    let taken = fall.min(*part);
                    (fall, *part) = (fall - taken, *part - taken);
                    let rest = derived.values(*place)[metric].saturating_sub(taken);
                    derived.set(*place, metric, rest);
                }
            }
        }
    }

    /// From now on frames may expand differently. What has been added stays where it is.
    pub fn start_anew(&mut self, metrics: usize) {
        self.expansions.clear();
        self.callers.clear();
        for (index, &added) in self.added.iter().enumerate().filter(|it| *it.1 > 0) {
            let parts = self.left_behind.entry(index).or_default();
            let rest = added - parts.iter().map(|it| it.1).sum::<u64>();
            let place = self.places[index / metrics].filter(|_| rest > 0);
            parts.extend(place.map(|it| (it, rest)));
        }
    }

    /// The derived node for a raw one.
    fn place(
        &mut self,
        raw: &Profile,
        derived: &mut Profile,
        node: NodeId,
        at: Position,
        expand: &mut impl FnMut(&Frame, Position) -> Vec<Frame>,
    ) -> NodeId {
        let Some((_, frame)) = raw.parent_and_frame(node) else {
            return node;
        };
        let frames = self.expansions.entry((frame, at)).or_insert_with(|| {
            let frames = expand(raw.frame(frame), at).into_iter();
            frames.map(|it| derived.intern(it)).collect()
        });
        let callers = self.callers[node.index()];
        frames.iter().fold(callers, |at, &it| derived.child(at, it))
    }
}

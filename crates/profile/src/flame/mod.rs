//! The tree that a picture draws: a profile's stacks from either end, with a total for each box.

mod function;
mod layout;

use rustc_hash::FxHashMap;

pub use self::layout::Block;
use crate::{CUT_MARK, Change, Frame, FrameId, FrameKind, NO_STACK, NodeId, Pair, Profile};

/// Which end of the stacks a picture grows from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    /// From the innermost frames towards their callers.
    Callers,
    /// From the outermost frames towards what they call.
    Callees,
}

/// A box of a [`Flame`]. It stays valid, and the same stack, as the profile grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BoxId(u32);

impl BoxId {
    /// The box that holds everything.
    pub const ROOT: Self = Self(0);

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// The root is nobody's child, so it can stand for the end of a list.
const NO_BOX: BoxId = BoxId::ROOT;

/// For a node that has had no value yet.
const UNPLACED: BoxId = BoxId(u32::MAX);
/// For a stack that lacks the function at the root.
const OUTSIDE: BoxId = BoxId(u32::MAX - 1);

/// The texts that are not frames', and their indexes.
const MARKS: [&str; 3] = ["all", CUT_MARK, NO_STACK];
const ALL: u32 = 0;
const CUT: u32 = 1;
const EMPTY: u32 = 2;

#[derive(Clone, Copy)]
struct Links {
    parent: BoxId,
    first_child: BoxId,
    sibling: BoxId,
    text: u32,
}

/// Frames that read the same, such as those of two lines in one function, share a box.
pub struct Flame {
    orientation: Orientation,
    /// The function at the root, if the root is not "all".
    function: Option<FrameId>,
    links: Vec<Links>,
    children: FxHashMap<(BoxId, u32), BoxId>,
    /// The texts that boxes show, each with one of its frames.
    texts: Vec<(String, Option<FrameId>)>,
    text_by_frame: Vec<u32>,
    text_by_look: FxHashMap<Frame, u32>,
    /// For each node of the profile: the box where its stack ends, once it has had a value.
    ends: Vec<BoxId>,
    /// For each node, in [`Orientation::Callees`]: its box, and whether a cut mark is still due.
    places: Vec<(BoxId, bool)>,
    totals: Vec<u64>,
    /// In a comparison: the other side's totals, and whether that is the earlier one.
    other_side: Option<(Pair, Vec<u64>, bool)>,
}

impl Flame {
    pub fn new(profile: &Profile, metric_index: usize, orientation: Orientation) -> Self {
        Self::rooted(profile, metric_index, orientation, None)
    }

    /// All the callers or all the callees of the function that a frame is in, which is the root.
    /// A stack is split at its innermost call of the function, so it counts once, and the root's
    /// own value among the callees is the function's.
    pub fn of_function(
        profile: &Profile,
        metric_index: usize,
        orientation: Orientation,
        function: FrameId,
    ) -> Self {
        Self::rooted(profile, metric_index, orientation, Some(function))
    }

    fn rooted(
        profile: &Profile,
        metric_index: usize,
        orientation: Orientation,
        function: Option<FrameId>,
    ) -> Self {
        let mut flame = Self {
            orientation,
            function,
            links: vec![Links {
                parent: NO_BOX,
                first_child: NO_BOX,
                sibling: NO_BOX,
                text: ALL,
            }],
            children: FxHashMap::default(),
            texts: MARKS.map(|mark| (mark.into(), None)).into(),
            text_by_frame: Vec::new(),
            text_by_look: FxHashMap::default(),
            ends: Vec::new(),
            places: Vec::new(),
            totals: Vec::new(),
            other_side: None,
        };
        flame.update(profile, metric_index);
        flame
    }

    /// Follows a later state of the same profile, or changes the metric.
    pub fn update(&mut self, profile: &Profile, metric_index: usize) {
        self.read_frames(profile);
        if self.orientation == Orientation::Callees && self.function.is_none() {
            self.place_new_nodes(profile);
        }
        self.ends
            .resize(profile.nodes().len().max(self.ends.len()), UNPLACED);
        let is_root = self.function.map(|it| self.read_function(profile, it));
        let mut path = Vec::new();
        for node in profile.nodes() {
            if self.ends[node.index()] == UNPLACED && profile.has_value(node) {
                self.ends[node.index()] = match &is_root {
                    Some(is_root) => self.end_from_function(profile, node, is_root, &mut path),
                    None => self.end_of(profile, node, &mut path),
                };
            }
        }
        self.totals = self.sum(profile, metric_index);
        self.other_side = profile.pair(metric_index).map(|pair| {
            let is_earlier = metric_index == pair.after;
            let other = if is_earlier { pair.before } else { pair.after };
            (pair, self.sum(profile, other), is_earlier)
        });
    }

    pub fn orientation(&self) -> Orientation {
        self.orientation
    }

    /// With all that lies beyond the box.
    pub fn total(&self, id: BoxId) -> u64 {
        self.totals[id.index()]
    }

    /// Of the stacks that end at the box.
    pub fn own(&self, id: BoxId) -> u64 {
        self.own_in(&self.totals, id)
    }

    /// In a comparison, the box's total on both sides.
    pub fn change(&self, id: BoxId) -> Option<Change> {
        self.on_both_sides(|totals| totals[id.index()])
    }

    /// In a comparison, the box's own value on both sides.
    pub fn own_change(&self, id: BoxId) -> Option<Change> {
        self.on_both_sides(|totals| self.own_in(totals, id))
    }

    fn own_in(&self, totals: &[u64], id: BoxId) -> u64 {
        let beyond = self.all_children(id).map(|child| totals[child.index()]);
        totals[id.index()].saturating_sub(beyond.fold(0, u64::saturating_add))
    }

    fn on_both_sides(&self, value: impl Fn(&[u64]) -> u64) -> Option<Change> {
        let (pair, others, is_earlier) = self.other_side.as_ref()?;
        let (shown, other) = (value(&self.totals), value(others));
        Some(match is_earlier {
            true => pair.change(other, shown),
            false => pair.change(shown, other),
        })
    }

    /// It is not escaped.
    pub fn label(&self, id: BoxId) -> &str {
        &self.texts[self.links[id.index()].text as usize].0
    }

    /// `None` for "all" and for marks.
    pub fn frame(&self, id: BoxId) -> Option<FrameId> {
        self.texts[self.links[id.index()].text as usize].1
    }

    /// The box where the stack of a node ends, if the node has a value.
    pub fn end(&self, node: NodeId) -> BoxId {
        match self.ends[node.index()] {
            UNPLACED | OUTSIDE => BoxId::ROOT,
            end => end,
        }
    }

    pub fn parent(&self, id: BoxId) -> Option<BoxId> {
        (id != BoxId::ROOT).then(|| self.links[id.index()].parent)
    }

    /// The boxes with a total whose labels match, without those that lie beyond another of them.
    pub fn outermost_matches(&self, matches: impl Fn(&str) -> bool) -> Vec<BoxId> {
        let wanted: Vec<bool> = self.texts.iter().map(|(text, _)| matches(text)).collect();
        let (mut covered, mut found) = (vec![false; self.links.len()], Vec::new());
        for (index, links) in self.links.iter().enumerate().skip(1) {
            let (above, here) = (covered[links.parent.index()], wanted[links.text as usize]);
            covered[index] = above || here;
            if here && !above && self.totals[index] > 0 {
                found.push(BoxId(index as u32));
            }
        }
        found
    }

    /// In no particular order, and with those whose total is 0.
    pub fn all_children(&self, id: BoxId) -> impl Iterator<Item = BoxId> {
        let real = |id: BoxId| (id != NO_BOX).then_some(id);
        let first = real(self.links[id.index()].first_child);
        std::iter::successors(first, move |child| real(self.links[child.index()].sibling))
    }

    fn read_frames(&mut self, profile: &Profile) {
        for (index, frame) in profile
            .frames()
            .iter()
            .enumerate()
            .skip(self.text_by_frame.len())
        {
            let look = Frame {
                source: None,
                site: None,
                kind: FrameKind::Kernel,
                ..frame.clone()
            };
            let text = *self.text_by_look.entry(look).or_insert_with(|| {
                self.texts
                    .push((String::new(), Some(FrameId(index as u32))));
                self.texts.len() as u32 - 1
            });
            self.text_by_frame.push(text);
        }
        // A label changes when a namesake turns up.
        for (label, &text) in profile.labels().into_iter().zip(&self.text_by_frame) {
            self.texts[text as usize].0 = label;
        }
    }

    fn place_new_nodes(&mut self, profile: &Profile) {
        for node in profile.nodes().skip(self.places.len()) {
            let place = match profile.parent_and_frame(node) {
                None => (BoxId::ROOT, node == NodeId::CUT_ROOT),
                Some((parent, frame)) => {
                    let (mut above, mut cut_is_due) = self.places[parent.index()];
                    if cut_is_due && profile.frame(frame).kind != FrameKind::Label {
                        (above, cut_is_due) = (self.child(above, CUT), false);
                    }
                    (
                        self.child(above, self.text_by_frame[frame.index()]),
                        cut_is_due,
                    )
                }
            };
            self.places.push(place);
        }
    }

    fn end_of(&mut self, profile: &Profile, node: NodeId, path: &mut Vec<FrameId>) -> BoxId {
        let (end, cut_is_due) = match self.orientation {
            Orientation::Callees => self.places[node.index()],
            Orientation::Callers => {
                let cut = profile.path(node, path);
                // The values that split a profile stay at the root, whichever way the stacks grow.
                let is_label = |id: &&FrameId| profile.frame(**id).kind == FrameKind::Label;
                let labels = path.iter().take_while(is_label).count();
                path[labels..].reverse();
                let step = |at, frame: &FrameId| self.child(at, self.text_by_frame[frame.index()]);
                (path.iter().fold(BoxId::ROOT, step), cut)
            }
        };
        match (end, cut_is_due) {
            (_, true) => self.child(end, CUT),
            (BoxId::ROOT, _) => self.child(end, EMPTY),
            _ => end,
        }
    }

    fn child(&mut self, parent: BoxId, text: u32) -> BoxId {
        *self.children.entry((parent, text)).or_insert_with(|| {
            let id = BoxId(u32::try_from(self.links.len()).expect("fewer than 2^32 boxes"));
            let sibling = std::mem::replace(&mut self.links[parent.index()].first_child, id);
            self.links.push(Links {
                parent,
                first_child: NO_BOX,
                sibling,
                text,
            });
            id
        })
    }

    fn sum(&self, profile: &Profile, metric_index: usize) -> Vec<u64> {
        let mut totals = vec![0_u64; self.links.len()];
        for (node, value) in profile.stacks(metric_index) {
            let end = self.ends[node.index()];
            if end != OUTSIDE {
                totals[end.index()] = totals[end.index()].saturating_add(value);
            }
        }
        for (index, links) in self.links.iter().enumerate().skip(1).rev() {
            let parent = links.parent.index();
            totals[parent] = totals[parent].saturating_add(totals[index]);
        }
        totals
    }
}

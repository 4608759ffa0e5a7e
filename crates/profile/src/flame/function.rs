//! A tree whose root is one function, wherever it was called.

use super::{ALL, BoxId, CUT, Flame, OUTSIDE, Orientation};
use crate::{Frame, FrameId, NodeId, Profile};

impl Frame {
    /// Whatever the call site or the line.
    pub fn is_same_function(&self, other: &Self) -> bool {
        (&self.name, &self.module, self.namesake, self.inlined)
            == (&other.name, &other.module, other.namesake, other.inlined)
    }
}

impl Profile {
    /// The label of a frame's function, as [`Self::functions`] has it. It is not escaped.
    pub fn function_label(&self, frame: FrameId) -> String {
        let mut frame = self.portable_frames().swap_remove(frame.index());
        frame.offset = None;
        frame.label()
    }
}

impl Flame {
    /// Names the root, and tells for each frame whether it is in that function.
    pub(super) fn read_function(&mut self, profile: &Profile, function: FrameId) -> Vec<bool> {
        self.texts[ALL as usize] = (profile.function_label(function), Some(function));
        let is_root = |it| profile.frame(function).is_same_function(it);
        profile.frames().iter().map(is_root).collect()
    }

    pub(super) fn end_from_function(
        &mut self,
        profile: &Profile,
        node: NodeId,
        is_root: &[bool],
        path: &mut Vec<FrameId>,
    ) -> BoxId {
        let is_cut = profile.path(node, path);
        let Some(call) = path.iter().rposition(|frame| is_root[frame.index()]) else {
            return OUTSIDE;
        };
        let orientation = self.orientation;
        let step = |at, frame: &FrameId| self.child(at, self.text_by_frame[frame.index()]);
        match orientation {
            Orientation::Callees => path[call + 1..].iter().fold(BoxId::ROOT, step),
            Orientation::Callers => {
                let end = path[..call].iter().rev().fold(BoxId::ROOT, step);
                if is_cut { self.child(end, CUT) } else { end }
            }
        }
    }
}

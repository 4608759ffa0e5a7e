//! Where in which build a frame's code lies, so that debug files can give it lines later.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Frame, FrameId, NodeId, Profile};

/// Nothing in it depends on where the kernel or the module was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CodeSite {
    /// Of the frame's module, or of the kernel itself, in hex. Empty if it is not known yet.
    pub build_id: Arc<str>,
    pub place: Place,
    /// Among the functions of its name, in address order: which it is, from 1, and of how many.
    pub rank: Option<(u32, u32)>,
    /// Where the function starts within a page, which also tells namesakes apart.
    pub in_page: Option<u16>,
}

/// A place in a function, by its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The function as a whole, as one that is hooked.
    Entry,
    /// An instruction that was sampled, interrupted or hooked.
    Instruction(u32),
    /// Just past a call.
    Return(u32),
}

/// A kernel that a profile was recorded on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KernelBuild {
    pub release: String,
    /// In hex.
    pub build_id: String,
}

impl CodeSite {
    /// In a build that is not known yet.
    pub fn at(place: Place) -> Self {
        Self {
            build_id: Arc::default(),
            place,
            rank: None,
            in_page: None,
        }
    }
}

impl Place {
    pub fn offset(self) -> Option<u64> {
        match self {
            Self::Entry => None,
            Self::Instruction(offset) | Self::Return(offset) => Some(offset.into()),
        }
    }
}

impl Profile {
    /// The stacks to save: the same values, with a frame for each [`Frame::site`] if those are
    /// known. Take only stacks from it.
    pub fn by_site(&self) -> &Self {
        self.by_site.as_deref().unwrap_or(self)
    }

    /// `stacks` becomes [`Self::by_site`], until a value changes.
    pub fn set_by_site(&mut self, stacks: Arc<Self>) {
        self.by_site = Some(stacks);
    }

    /// Merges the frames that differ only in their sites, and keeps them apart in [`Self::by_site`].
    pub fn set_sites_aside(&mut self) {
        if self.frames().iter().any(|it| it.site.is_some()) {
            let stacks = self.take_stacks();
            self.add_mapped(&stacks, |frame| vec![frame.without_site()]);
            self.set_by_site(Arc::new(stacks));
        }
    }

    /// Puts one or more frames, outermost first, in the place of each frame of [`Self::by_site`].
    pub fn replace_frames(&mut self, replacement: impl FnMut(&Frame) -> Vec<Frame>) {
        let (by_site, shown) = (self.by_site.take(), self.take_stacks());
        self.add_mapped(by_site.as_deref().unwrap_or(&shown), replacement);
        self.set_sites_aside();
    }

    fn add_mapped(&mut self, other: &Self, map: impl FnMut(&Frame) -> Vec<Frame>) {
        let intern = |frames: Vec<Frame>| frames.into_iter().map(|it| self.intern(it)).collect();
        let frames: Vec<Vec<FrameId>> = other.frames().iter().map(map).map(intern).collect();
        let mut places: Vec<NodeId> = Vec::with_capacity(other.nodes().len());
        for node in other.nodes() {
            let place = other.parent_and_frame(node).map_or(node, |(above, frame)| {
                let frames = frames[frame.index()].iter();
                frames.fold(places[above.index()], |at, &it| self.child(at, it))
            });
            places.push(place);
            for (metric, &value) in other.values(node).iter().enumerate() {
                self.add(place, metric, value);
            }
        }
    }
}

impl Frame {
    pub fn without_site(&self) -> Self {
        Self {
            site: None,
            ..self.clone()
        }
    }
}

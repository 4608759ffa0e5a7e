use std::fmt::Write;
use std::ops::Index;

use rustc_hash::FxHashMap;

use crate::demangle::kernel_name;
use crate::{Frame, FrameId};

/// The text of each frame of a profile, as in `name#2+0x25 [module]`. It is not escaped.
#[derive(Clone, Debug)]
pub struct Labels(Vec<String>);

impl Labels {
    pub(crate) fn new(frames: &[Frame], in_use: &[bool]) -> Self {
        let ranked = frames.iter().zip(ranks(frames, in_use));
        Self(ranked.map(|(frame, rank)| label(frame, rank)).collect())
    }

    /// The labels in the order of [`Profile::frames`](crate::Profile::frames).
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl IntoIterator for Labels {
    type Item = String;
    type IntoIter = std::vec::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Index<FrameId> for Labels {
    type Output = str;

    fn index(&self, id: FrameId) -> &str {
        &self.0[id.index()]
    }
}

impl Frame {
    /// The frame's text outside any profile, where it meets no namesake. It is not escaped.
    pub fn label(&self) -> String {
        label(self, None)
    }
}

/// Each frame's number among its namesakes, from 1. Only frames that are `in_use` count as
/// namesakes: a reader never sees the others.
pub(crate) fn ranks(frames: &[Frame], in_use: &[bool]) -> Vec<Option<usize>> {
    fn family(frame: &Frame) -> (&str, Option<&str>, bool) {
        (&frame.name, frame.module.as_deref(), frame.inlined)
    }
    let mut namesakes: FxHashMap<_, Vec<u64>> = FxHashMap::default();
    for (frame, _) in frames.iter().zip(in_use).filter(|&(_, &used)| used) {
        let keys = namesakes.entry(family(frame)).or_default();
        if let Err(place) = keys.binary_search(&frame.namesake) {
            keys.insert(place, frame.namesake);
        }
    }
    let rank = |frame: &Frame| {
        let keys = namesakes
            .get(&family(frame))
            .filter(|keys| keys.len() > 1)?;
        Some(keys.binary_search(&frame.namesake).ok()? + 1)
    };
    frames.iter().map(rank).collect()
}

fn label(frame: &Frame, rank: Option<usize>) -> String {
    let mut text = kernel_name(&frame.name).into_owned();
    if let Some(rank) = rank {
        let _ = write!(text, "#{rank}");
    }
    if let Some(offset) = frame.offset {
        let _ = write!(text, "+{offset:#x}");
    }
    if frame.inlined {
        text += " (inlined)";
    }
    if let Some(module) = &frame.module {
        let _ = write!(text, " [{module}]");
    }
    text
}

//! A function's share of a metric, line by line, and the text of those lines.

mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kflame_profile::{FrameId, Profile, SourceLine};
use serde::Serialize;

pub use self::text::{LARGEST_FILE, Sources, Text, Unread};

/// What to say of a function that has no lines.
pub const NO_LINES: &str = "This function has no source lines. They come from debug info: record \
    or view with --vmlinux FILE, or install the kernel's debug package. User code has none.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Share {
    /// The stacks that end here.
    pub own: u64,
    /// The stacks that pass through here, each once however often it does.
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct File {
    /// As the profile has it. It is not escaped.
    pub name: String,
    /// By number, from 1. Only lines that have a value are here.
    pub lines: BTreeMap<u32, Share>,
}

/// One function in one metric. With recursion, a stack may pass through several of its lines, so
/// their totals may add up to more than the function's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Annotation {
    pub function: Share,
    /// The part of the function whose line is not known.
    pub unplaced: Share,
    /// The one with the hottest line first.
    pub files: Vec<File>,
}

impl Annotation {
    /// `function` is any of the function's frames.
    pub fn new(profile: &Profile, function: FrameId, metric_index: usize) -> Self {
        let function = profile.frame(function);
        let is_ours: Vec<bool> = (profile.frames().iter())
            .map(|frame| frame.is_same_function(function))
            .collect();
        // Each call of the function: the call that it lies in, and its line. For each node, the
        // innermost call on its stack.
        let mut calls: Vec<(Option<usize>, Option<&SourceLine>, Share)> = Vec::new();
        let mut innermost: Vec<Option<usize>> = Vec::with_capacity(profile.nodes().len());
        for node in profile.nodes() {
            let value = profile.values(node)[metric_index];
            let call = profile.parent_and_frame(node).and_then(|(parent, frame)| {
                let outer = innermost[parent.index()];
                if !is_ours[frame.index()] {
                    return outer;
                }
                let line = profile.frame(frame).source.as_ref();
                let (own, total) = (value, 0);
                calls.push((outer, line.filter(|it| it.line > 0), Share { own, total }));
                Some(calls.len() - 1)
            });
            if let Some(call) = call {
                calls[call].2.add(0, value);
            }
            innermost.push(call);
        }
        let mut inner_calls = vec![Vec::new(); calls.len()];
        let mut to_visit = Vec::new();
        for index in (0..calls.len()).rev() {
            let (outer, _, share) = calls[index];
            match outer {
                Some(outer) => {
                    calls[outer].2.add(0, share.total);
                    inner_calls[outer].push(index);
                }
                None => to_visit.push((index, true)),
            }
        }

        // Each line's share, and how many of the calls being visited are at that line.
        let mut lines: BTreeMap<Option<(&str, u32)>, (Share, usize)> = BTreeMap::new();
        let mut annotation = Self::default();
        while let Some((index, is_entering)) = to_visit.pop() {
            let (outer, line, Share { own, total }) = calls[index];
            let (share, depth) = lines
                .entry(line.map(|it| (&*it.file, it.line)))
                .or_default();
            if !is_entering {
                *depth -= 1;
                continue;
            }
            share.add(own, if *depth == 0 { total } else { 0 });
            (annotation.function).add(own, if outer.is_none() { total } else { 0 });
            *depth += 1;
            to_visit.push((index, false));
            to_visit.extend(inner_calls[index].iter().map(|&inner| (inner, true)));
        }
        for (line, (share, _)) in lines.into_iter().filter(|(_, it)| it.0.total > 0) {
            match (line, annotation.files.last_mut()) {
                (None, _) => annotation.unplaced = share,
                (Some((name, line)), Some(file)) if file.name == name => {
                    file.lines.insert(line, share);
                }
                (Some((name, line)), _) => annotation.files.push(File {
                    name: name.into(),
                    lines: [(line, share)].into(),
                }),
            }
        }
        let heat = |file: &File| file.lines.values().map(|it| it.total).max();
        annotation.files.sort_by_key(|file| Reverse(heat(file)));
        annotation
    }
}

impl Share {
    fn add(&mut self, own: u64, total: u64) {
        self.own = self.own.saturating_add(own);
        self.total = self.total.saturating_add(total);
    }
}

#[cfg(test)]
mod tests {
    use kflame_profile::{Frame, Metric};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// A frame is a function and a line; 0 is an unknown line.
        #[test]
        fn shares_agree_with_a_count_of_the_stacks(
            stacks in vec((vec((0..3_u8, 0..4_u32), 1..7), 0..9_u64, any::<bool>()), 0..12),
        ) {
            let mut profile = Profile::new(vec![Metric::count("hits")]);
            let function = profile.intern(Frame::kernel("0"));
            for (stack, value, is_cut) in &stacks {
                let frame = |&(name, line): &(u8, u32)| profile.intern(Frame {
                    source: Some(SourceLine { file: format!("{}.c", line % 2), line }),
                    ..Frame::kernel(name.to_string())
                });
                let frames: Vec<_> = stack.iter().map(frame).collect();
                let node = profile.stack(&frames, *is_cut);
                profile.add(node, 0, *value);
            }
            let count = |is_wanted: &dyn Fn(&(u8, u32)) -> bool| {
                let ending = stacks.iter().filter(|it| it.0.last().is_some_and(is_wanted));
                let passing = stacks.iter().filter(|it| it.0.iter().any(is_wanted));
                Share { own: ending.map(|it| it.1).sum(), total: passing.map(|it| it.1).sum() }
            };
            let annotation = Annotation::new(&profile, function, 0);
            prop_assert_eq!(annotation.function, count(&|it| it.0 == 0));
            prop_assert_eq!(annotation.unplaced, count(&|it| *it == (0, 0)));
            for line in 1..4 {
                let file = annotation.files.iter().find(|it| it.name == format!("{}.c", line % 2));
                let share = file.and_then(|it| it.lines.get(&line)).copied();
                prop_assert_eq!(share.unwrap_or_default(), count(&|it| *it == (0, line)));
            }
        }
    }
}

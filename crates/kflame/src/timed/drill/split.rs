//! How the cost of the last function of a call path divides among its callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kflame_kernel::Function;
use kflame_profile::{Frame, FrameKind, Profile};

/// A function's name and module.
pub type Name = (String, Option<String>);

#[derive(Default)]
pub struct Split {
    pub total: u64,
    /// What no callee that was seen accounts for.
    pub own: u64,
    /// The costliest comes first.
    pub callees: Vec<(Name, u64)>,
}

impl Split {
    /// `None` if the function costs more by itself than any callee.
    pub fn costliest(&self) -> Option<&(Name, u64)> {
        self.callees.first().filter(|it| it.1 > self.own)
    }
}

/// Counts only stacks that run through all of `path`, since callees have other callers too.
pub fn of(profile: &Profile, metric_index: usize, path: &[Function]) -> Split {
    let is = |frame: &Frame, it: &Function| frame.name == it.name && frame.module == it.module;
    let (mut split, mut callees) = (Split::default(), BTreeMap::<Name, u64>::new());
    let mut ids = Vec::new();
    for (node, value) in profile.stacks(metric_index) {
        profile.path(node, &mut ids);
        let mut frames = ids.iter().map(|&id| profile.frame(id));
        if !path.iter().all(|step| frames.any(|frame| is(frame, step))) {
            continue;
        }
        split.total += value;
        let is_callee = |frame: &&Frame| {
            frame.kind == FrameKind::Kernel && !path.iter().any(|step| is(frame, step))
        };
        match frames.find(is_callee) {
            Some(it) => {
                *callees
                    .entry((it.name.clone(), it.module.clone()))
                    .or_default() += value
            }
            None => split.own += value,
        }
    }
    split.callees.extend(callees);
    split.callees.sort_by_key(|&(_, cost)| Reverse(cost));
    split
}

#[cfg(test)]
mod tests {
    use kflame_profile::Metric;

    use super::*;

    #[test]
    fn calls_from_elsewhere_do_not_count() {
        let mut profile = Profile::new(vec![Metric::count("faults")]);
        for (stack, value) in [("x a b", 1), ("a b c d", 2), ("a b b e", 4), ("x b c", 8)] {
            let names = stack.split(' ');
            let frames: Vec<_> = names.map(|it| profile.intern(Frame::kernel(it))).collect();
            let node = profile.stack(&frames, false);
            profile.add(node, 0, value);
        }
        let path = ["a", "b"].map(|name| Function {
            name: name.into(),
            module: None,
            address: 0,
            namesake: None,
            unique_name: true,
            by_glob: false,
        });
        let split = of(&profile, 0, &path);
        assert_eq!((split.total, split.own), (7, 1));
        assert_eq!(
            split.callees,
            [(("e".into(), None), 4), (("c".into(), None), 2)]
        );
    }
}

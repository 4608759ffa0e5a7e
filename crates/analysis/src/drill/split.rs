//! How the cost of the last function of a call path divides among its callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use kflame_kernel::Function;
use kflame_kernel::machinery::{Role, role_of};
use kflame_profile::{Frame, FrameKind, Profile};

/// Tells one function from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub name: String,
    pub module: Option<String>,
    /// May be 0 if it has no namesake.
    pub address: u64,
}

impl Name {
    fn of(frame: &Frame) -> Self {
        Self {
            name: frame.name.clone(),
            module: frame.module.clone(),
            address: frame.namesake,
        }
    }

    pub fn is(&self, function: &Function) -> bool {
        self.name == function.name
            && self.module == function.module
            && [0, function.address].contains(&self.address)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.module {
            Some(module) => write!(f, "{} [{module}]", self.name),
            None => f.write_str(&self.name),
        }
    }
}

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
    let is = |frame: &Frame, it: &Function| frame.name == it.name && Name::of(frame).is(it);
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
        // The wait for a CPU is the cost of whichever function was preempted.
        let is_preempted = frames
            .clone()
            .any(|it| role_of(&it.name) == Some(Role::Preemption));
        let gives_way = |it: &&Frame| {
            is_preempted && matches!(role_of(&it.name), Some(Role::Preemption | Role::Interrupt))
        };
        match frames.find(is_callee).filter(|it| !gives_way(it)) {
            Some(it) => *callees.entry(Name::of(it)).or_default() += value,
            None => split.own += value,
        }
    }
    split.callees.extend(callees);
    split.callees.sort_by_key(|&(_, cost)| Reverse(cost));
    split
}

#[cfg(test)]
pub(super) mod tests {
    use kflame_profile::Metric;

    use super::*;

    /// `name@5` is the namesake at address 5.
    fn parse(text: &str) -> (&str, u64) {
        let (name, address) = text.split_once('@').unwrap_or((text, "0"));
        (name, address.parse().unwrap())
    }

    pub fn profile(stacks: &[(&str, u64)]) -> Profile {
        let mut profile = Profile::new(vec![Metric::count("samples")]);
        for &(stack, value) in stacks {
            let frame = |(name, namesake)| Frame {
                namesake,
                ..Frame::kernel(name)
            };
            let frames = stack.split(' ').map(parse).map(frame);
            let frames: Vec<_> = frames.map(|it| profile.intern(it)).collect();
            let node = profile.stack(&frames, false);
            profile.add(node, 0, value);
        }
        profile
    }

    pub fn path(steps: &str) -> Vec<Function> {
        let function = |(name, address): (&str, u64)| Function {
            name: name.into(),
            module: None,
            address,
            namesake: None,
            offset: 0,
            unique_name: address == 0,
            by_glob: false,
        };
        steps.split(' ').map(parse).map(function).collect()
    }

    fn callees(split: &Split) -> Vec<(&str, u64, u64)> {
        let callees = split.callees.iter();
        callees
            .map(|(it, cost)| (&*it.name, it.address, *cost))
            .collect()
    }

    #[test]
    fn calls_from_elsewhere_do_not_count() {
        let profile = profile(&[("x a b", 1), ("a b c d", 2), ("a b b e", 4), ("x b c", 8)]);
        let split = of(&profile, 0, &path("a b"));
        assert_eq!((split.total, split.own), (7, 1));
        assert_eq!(callees(&split), [("e", 0, 4), ("c", 0, 2)]);
    }

    #[test]
    fn a_preemption_is_no_callee() {
        let profile = profile(&[
            (
                "a asm_sysvec_reschedule_ipi preempt_schedule_irq __schedule",
                1,
            ),
            ("a preempt_schedule_notrace_thunk __schedule", 2),
            ("a b preempt_schedule_thunk __schedule", 4),
        ]);
        let split = of(&profile, 0, &path("a"));
        assert_eq!((split.own, callees(&split)), (3, vec![("b", 0, 4)]));
    }

    #[test]
    fn namesakes_are_different_functions() {
        let profile = profile(&[("a f@1", 1), ("a f@2 f@1", 2), ("a f@2", 4)]);
        let split = of(&profile, 0, &path("a"));
        assert_eq!(callees(&split), [("f", 2, 6), ("f", 1, 1)]);
        let namesakes = path("f@1 f@2").into_iter();
        let chosen: Vec<_> = namesakes.filter(|it| split.callees[0].0.is(it)).collect();
        assert_eq!(chosen, path("f@2"));

        let split = of(&profile, 0, &path("a f@2"));
        assert_eq!((split.total, callees(&split)), (6, vec![("f", 1, 2)]));
    }
}

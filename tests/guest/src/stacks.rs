//! Counted stacks, in the terms of folded text. Shares no code with kflame, which it judges.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

/// Counts by `outermost;...;innermost`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks(BTreeMap<String, u64>);

impl Stacks {
    /// # Panics
    /// Unless `text` is whole, well-formed folded text with one line to a stack.
    pub fn parse(text: &str) -> Self {
        assert!(
            text.is_empty() || text.ends_with('\n'),
            "folded text ends in mid-line"
        );
        let mut stacks = BTreeMap::new();
        for line in text.lines() {
            let (stack, count) = line
                .rsplit_once(' ')
                .and_then(|(stack, count)| Some((stack, count.parse().ok()?)))
                .unwrap_or_else(|| panic!("not a folded line: {line:?}"));
            assert!(
                stacks.insert(stack.to_owned(), count).is_none(),
                "listed twice: {stack}"
            );
        }
        Self(stacks)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(stack, count)| (stack.as_str(), *count))
    }

    /// Rewrites each stack, and merges those that become equal.
    pub fn map(&self, rewrite: impl Fn(&str) -> String) -> Self {
        self.iter()
            .map(|(stack, count)| (rewrite(stack), count))
            .collect()
    }

    /// The same stacks, each hit `factor` times as often.
    pub fn times(&self, factor: u64) -> Self {
        self.iter()
            .map(|(stack, count)| (stack.to_owned(), count * factor))
            .collect()
    }

    /// The outermost symbol of each stack. A program's is `bpf_prog_TAG_NAME`, and becomes NAME.
    pub fn outermost_names(&self) -> Self {
        self.map(|stack| {
            let caller = symbol(stack.split(';').next().unwrap_or(stack));
            let program = caller.strip_prefix("bpf_prog_");
            let name = program.and_then(|rest| rest.split_once('_'));
            name.map_or(caller, |(_tag, name)| name).to_owned()
        })
    }

    /// The innermost `depth` frames of each stack.
    pub fn cut(&self, depth: usize) -> Self {
        self.map(|stack| {
            let frames: Vec<&str> = stack.split(';').collect();
            frames[frames.len().saturating_sub(depth)..].join(";")
        })
    }

    pub fn without_offsets(&self) -> Self {
        self.map(|stack| {
            stack
                .split(';')
                .map(without_offset)
                .collect::<Vec<_>>()
                .join(";")
        })
    }

    /// The stacks that hold `function`.
    pub fn through(&self, function: &str) -> Self {
        self.filter(|stack| holds(stack, function))
    }

    /// The stacks that do not hold `function`.
    pub fn avoiding(&self, function: &str) -> Self {
        self.filter(|stack| !holds(stack, function))
    }

    pub fn filter(&self, keep: impl Fn(&str) -> bool) -> Self {
        let kept = self.iter().filter(|(stack, _)| keep(stack));
        kept.map(|(stack, count)| (stack.to_owned(), count))
            .collect()
    }

    /// These, which `run` found, are just those expected, and there are some.
    #[track_caller]
    pub fn assert_is(&self, expected: &Self, run: &impl Display) {
        assert!(
            expected.total() > 0,
            "the workload never reached the target of {run}"
        );
        assert!(
            self == expected,
            "wrong stacks:\n{}from {run}",
            self.differences(expected)
        );
    }

    /// The first few stacks whose counts differ, one to a line.
    fn differences(&self, expected: &Self) -> String {
        let all: BTreeSet<&String> = self.0.keys().chain(expected.0.keys()).collect();
        all.into_iter()
            .filter_map(|stack| {
                let [found, wanted] = [self, expected].map(|side| *side.0.get(stack).unwrap_or(&0));
                (found != wanted).then(|| format!("  found {found}, expected {wanted}: {stack}\n"))
            })
            .take(12)
            .collect()
    }
}

impl FromIterator<(String, u64)> for Stacks {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(counts: I) -> Self {
        let mut stacks = BTreeMap::new();
        for (stack, count) in counts {
            *stacks.entry(stack).or_default() += count;
        }
        Self(stacks)
    }
}

/// Panics if a stack has a frame of the tracing machinery, or one with no name.
#[track_caller]
pub fn assert_no_tracing_frames(stacks: &Stacks) {
    const SIGNS: [&str; 8] = [
        "ftrace",
        "probe",
        "bpf_",
        "rethook",
        "return_to_handler",
        "function_graph",
        "__traceiter",
        "[unknown]",
    ];
    for (stack, count) in stacks.iter() {
        assert!(
            !SIGNS.iter().any(|sign| stack.contains(sign)),
            "tracing frames in {stack} {count}"
        );
    }
}

/// The bare symbol in a frame such as `name#2+0x25 [module]`.
pub fn symbol(frame: &str) -> &str {
    frame.split(['#', '+', ' ']).next().unwrap_or(frame)
}

/// `name+0x25 [module]` as `name [module]`.
pub fn without_offset(frame: &str) -> String {
    match frame.split_once('+') {
        Some((name, rest)) => format!("{name}{}", rest.find(' ').map_or("", |at| &rest[at..])),
        None => frame.to_owned(),
    }
}

fn holds(stack: &str, function: &str) -> bool {
    stack.split(';').any(|frame| symbol(frame) == function)
}

//! Decides which sampled stacks are kept, and adds them to a profile and to the ranking.

use kflame_kernel::Symbols;
use kflame_profile::{CUT_MARK, Frame, FrameKind, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::{FunctionSet, SampleOptions};
use crate::stacks::{Counters, CpuAreas, News, Stack};

/// What the program puts in place of a hook's number for a sample in user mode.
const IN_USER_MODE: u32 = 1;

struct Bucket {
    /// Innermost first, and empty if the stack is left out.
    frames: Vec<usize>,
    /// More frames lie outside these; if it is left out, outside the kernel frames that were seen.
    cut: bool,
    node: Option<NodeId>,
    samples: u64,
    in_profile: u64,
}

pub(super) struct Tally {
    beneath: Vec<FunctionSet>,
    depth: usize,
    offsets: bool,
    /// The three that stand for missing frames, and then the consumer's, all with their offsets.
    frames: Vec<Frame>,
    buckets: Vec<Bucket>,
    counters: Counters,
    pub kept: u64,
    pub left_out: u64,
    /// Those of them whose stack was cut, which may have hidden the wanted function.
    pub left_out_cut: u64,
}

const USER: usize = 0;
const NO_STACK: usize = 1;
const CUT: usize = 2;
const FIRST_NAMED: usize = 3;

impl Tally {
    pub fn new(options: &SampleOptions, symbols: &Symbols) -> Self {
        let user = Frame {
            kind: FrameKind::User,
            ..Frame::kernel("[user]")
        };
        Self {
            beneath: options
                .beneath
                .iter()
                .map(|it| it.widened(symbols))
                .collect(),
            depth: options.stacks.depth.max(1),
            offsets: options.stacks.offsets,
            frames: vec![
                user,
                Frame::kernel("[no kernel stack]"),
                Frame::marker(CUT_MARK),
            ],
            buckets: Vec::new(),
            counters: Counters::default(),
            kept: 0,
            left_out: 0,
            left_out_cut: 0,
        }
    }

    pub fn update(&mut self, news: News, areas: &CpuAreas) {
        self.frames.extend(news.frames);
        for stack in news.buckets {
            let (frames, cut) = self.shown(&stack);
            self.buckets.push(Bucket {
                frames,
                cut,
                node: None,
                samples: 0,
                in_profile: 0,
            });
        }
        let by_counter = self.counters.gains(news.counters, areas);
        for (bucket, samples) in by_counter.chain(news.hits) {
            let bucket = &mut self.buckets[bucket];
            if bucket.frames.is_empty() {
                self.left_out += samples;
                self.left_out_cut += if bucket.cut { samples } else { 0 };
            } else {
                bucket.samples += samples;
                self.kept += samples;
            }
        }
    }

    /// The frames to draw, or none if the stack is left out, and whether more lie outside them.
    fn shown(&self, stack: &Stack) -> (Vec<usize>, bool) {
        let named = stack.frames.iter().map(|&it| it as usize + FIRST_NAMED);
        let (user, mut frames): (Vec<_>, Vec<_>) =
            named.partition(|&it| self.frames[it].kind == FrameKind::User);
        let marked = frames.pop_if(|it| self.frames[*it].kind == FrameKind::Label);
        let reached = |set: &FunctionSet| frames.iter().any(|&it| set.holds(&self.frames[it]));
        if !self.beneath.iter().all(reached) {
            return (
                Vec::new(),
                marked.is_some() || (stack.cut && user.is_empty()),
            );
        }
        if frames.is_empty() && stack.hook != IN_USER_MODE {
            frames.push(NO_STACK);
        } else if frames.is_empty() && user.is_empty() {
            frames.push(USER);
        }
        let too_deep = frames.len() > self.depth;
        frames.truncate(self.depth);
        if user.is_empty() {
            return (frames, stack.cut || too_deep);
        }
        frames.extend((too_deep || marked.is_some()).then_some(CUT));
        frames.extend(user);
        (frames, stack.cut)
    }

    /// Always the same profile: its node ids are kept.
    pub fn add_to(&mut self, profile: &mut Profile) {
        for bucket in self
            .buckets
            .iter_mut()
            .filter(|it| it.samples > it.in_profile)
        {
            let node = *bucket.node.get_or_insert_with(|| {
                let intern = |&number: &usize| {
                    let mut frame = self.frames[number].clone();
                    frame.offset = frame.offset.filter(|_| self.offsets);
                    profile.intern(frame)
                };
                let path: Vec<_> = bucket.frames.iter().rev().map(intern).collect();
                profile.stack(&path, bucket.cut)
            });
            profile.add(node, 0, bucket.samples - bucket.in_profile);
            bucket.in_profile = bucket.samples;
        }
    }

    pub fn instructions(&self) -> Vec<(Frame, u64)> {
        let mut samples: FxHashMap<usize, u64> = FxHashMap::default();
        for bucket in self.buckets.iter().filter(|it| it.samples > 0) {
            *samples.entry(bucket.frames[0]).or_default() += bucket.samples;
        }
        let named = |(number, count): (usize, u64)| (self.frames[number].clone(), count);
        samples.into_iter().map(named).collect()
    }
}

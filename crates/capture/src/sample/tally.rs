//! Decides which sampled stacks are kept, and adds them to a profile and to the ranking.

use kflame_profile::{Frame, FrameKind, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::{FunctionSet, SampleOptions};
use crate::stacks::{Counters, CpuAreas, News};

/// What the program puts in place of a hook's number for a sample in user mode.
const IN_USER_MODE: u32 = 1;

struct Bucket {
    /// Innermost first, and empty if the stack is left out.
    frames: Vec<usize>,
    cut: bool,
    node: Option<NodeId>,
    samples: u64,
    in_profile: u64,
}

pub(super) struct Tally {
    beneath: Vec<FunctionSet>,
    depth: usize,
    offsets: bool,
    /// The two that stand for no stack, and then the consumer's, all with their offsets.
    frames: Vec<Frame>,
    buckets: Vec<Bucket>,
    counters: Counters,
    pub kept: u64,
    pub left_out: u64,
}

const USER: usize = 0;
const NO_STACK: usize = 1;
const FIRST_NAMED: usize = 2;

impl Tally {
    pub fn new(options: &SampleOptions) -> Self {
        let user = Frame {
            kind: FrameKind::User,
            ..Frame::kernel("[user]")
        };
        Self {
            beneath: options.beneath.clone(),
            depth: options.depth.max(1),
            offsets: options.offsets,
            frames: vec![user, Frame::kernel("[no kernel stack]")],
            buckets: Vec::new(),
            counters: Counters::default(),
            kept: 0,
            left_out: 0,
        }
    }

    pub fn update(&mut self, news: News, areas: &CpuAreas) {
        self.frames.extend(news.frames);
        for stack in news.buckets {
            let named = stack.frames.iter().map(|&it| it as usize + FIRST_NAMED);
            let mut frames: Vec<usize> = named.collect();
            if frames.is_empty() {
                frames.push(if stack.hook == IN_USER_MODE {
                    USER
                } else {
                    NO_STACK
                });
            }
            let reached = |set: &FunctionSet| frames.iter().any(|&it| set.holds(&self.frames[it]));
            let kept = if self.beneath.iter().all(reached) {
                self.depth
            } else {
                0
            };
            let cut = stack.cut || frames.len() > kept;
            frames.truncate(kept);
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
            } else {
                bucket.samples += samples;
                self.kept += samples;
            }
        }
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

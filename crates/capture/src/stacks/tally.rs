//! Adds what the consumer and the kernel's counters have gained to a profile.

use kflame_profile::{Frame, FrameId, NodeId, Profile};

use super::buckets::{News, Stack};
use super::{Counters, CpuAreas};

/// Stands for a tracepoint's hit at which the unwinder found no frame.
const NO_STACK: &str = "[no kernel stack]";

struct Bucket {
    hook: usize,
    /// Hits that are not in the profile yet.
    gained: u64,
    gained_weight: u64,
}

#[derive(Default)]
pub(crate) struct Tally {
    /// Each hook's own frame. A tracepoint has none.
    hooked: Vec<Option<Frame>>,
    hits_by_hook: Vec<u64>,
    counters: Counters,
    weights: Option<Counters>,
    buckets: Vec<Bucket>,
    new_frames: Vec<Frame>,
    new_stacks: Vec<Stack>,
    frames: Vec<FrameId>,
    nodes: Vec<NodeId>,
}

impl Tally {
    pub fn new(hooked: Vec<Option<Frame>>, weighs: bool) -> Self {
        Self {
            weights: weighs.then(Counters::of_weights),
            hits_by_hook: vec![0; hooked.len()],
            hooked,
            ..Self::default()
        }
    }

    pub fn update(&mut self, news: News, areas: &CpuAreas) {
        self.buckets.extend(news.buckets.iter().map(|stack| Bucket {
            hook: stack.hook as usize,
            gained: 0,
            gained_weight: 0,
        }));
        self.new_frames.extend(news.frames);
        self.new_stacks.extend(news.buckets);
        if let Some(weights) = &mut self.weights {
            for (bucket, weight) in weights
                .gains(news.counters.clone(), areas)
                .chain(news.weights)
            {
                let gained = &mut self.buckets[bucket].gained_weight;
                *gained = gained.saturating_add(weight);
            }
        }
        let by_counter = self.counters.gains(news.counters, areas);
        for (bucket, hits) in by_counter.chain(news.hits) {
            let bucket = &mut self.buckets[bucket];
            bucket.gained += hits;
            self.hits_by_hook[bucket.hook] += hits;
        }
    }

    pub fn hits_by_hook(&self) -> &[u64] {
        &self.hits_by_hook
    }

    /// Always the same profile: its frame and node ids are kept. Its metrics are hits, and perhaps weight.
    pub fn add_to(&mut self, profile: &mut Profile, scale: u64) {
        let interned = self.new_frames.drain(..).map(|frame| profile.intern(frame));
        self.frames.extend(interned);
        for stack in self.new_stacks.drain(..) {
            let callers = stack.frames.iter().rev();
            let mut path: Vec<_> = callers.map(|&frame| self.frames[frame as usize]).collect();
            let hooked = self.hooked[stack.hook as usize].clone();
            path.extend(hooked.map(|frame| profile.intern(frame)));
            if path.is_empty() {
                path.push(profile.intern(Frame::kernel(NO_STACK)));
            }
            path.splice(..0, stack.labels.iter().map(|&it| self.frames[it as usize]));
            self.nodes.push(profile.stack(&path, stack.cut));
        }
        for (bucket, &node) in self.buckets.iter_mut().zip(&self.nodes) {
            for (metric, gained) in [&mut bucket.gained, &mut bucket.gained_weight]
                .into_iter()
                .enumerate()
            {
                profile.add(node, metric, std::mem::take(gained).saturating_mul(scale));
            }
        }
    }
}

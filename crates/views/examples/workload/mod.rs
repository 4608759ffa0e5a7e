//! The growing profile that both views are timed on.

use std::sync::Arc;
use std::time::Duration;

use kflame_profile::{Frame, FrameId, Metric, NodeId, Orientation, Profile};

const NODES: usize = 1_000_000;
const FUNCTIONS: usize = 10_000;

pub struct Workload {
    profile: Profile,
    leaves: Vec<NodeId>,
}

impl Workload {
    /// Random stacks, which share little from either end.
    pub fn new(depth: usize, orientation: Orientation) -> Self {
        let mut profile = Profile::new(vec![Metric::count("hits")]);
        profile.orientation = orientation;
        let name = |number| Frame::kernel(format!("kernel_function_{number}"));
        let frames: Vec<FrameId> = (0..FUNCTIONS).map(|it| profile.intern(name(it))).collect();
        let (mut seed, mut leaves) = (1_u64, Vec::new());
        while profile.nodes().len() < NODES {
            let mut any = || {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                frames[(seed >> 33) as usize % FUNCTIONS]
            };
            let stack: Vec<FrameId> = (0..depth).map(|_| any()).collect();
            leaves.push(profile.stack(&stack, false));
        }
        Self { profile, leaves }
    }

    /// Every stack grows, and fifty of them by enough to fill most of the screen.
    pub fn next(&mut self) -> Arc<Profile> {
        let round = self.profile.duration.as_secs();
        for (index, &leaf) in (0..).zip(&self.leaves) {
            let heavy = self.leaves.len() as u64 * (2 + (index + round) % 3);
            self.profile
                .add(leaf, 0, if index < 50 { heavy } else { 1 });
        }
        self.profile.duration += Duration::from_secs(1);
        self.profile.accounting.hits = self.profile.total(0);
        Arc::new(self.profile.clone())
    }
}

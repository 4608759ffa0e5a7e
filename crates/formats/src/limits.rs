//! How much a file may ask for. Each limit is far above real use.

use kflame_profile::{Frame, FrameId, Metric, NodeId, Profile};

use crate::ReadError;

/// The most that the readers accept of one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub most: usize,
    pub of: &'static str,
    pub(crate) next_step: &'static str,
}

const CHECK: &str = "no real profile comes near that; check what wrote the file";
const SPLIT: &str = "save a shorter run, or one with fewer frames in each stack";
const GUNZIP: &str = "plain text may be of any size: `zcat FILE | kflame view -`";

pub const LINE: Limit = Limit::new(1 << 24, "bytes in a line", CHECK);
pub const DEPTH: Limit = Limit::new(1 << 16, "frames in a stack", CHECK);
pub(crate) const DECOMPRESSED: Limit = Limit::new(1 << 30, "bytes after decompression", GUNZIP);
/// Holds only past `EXPANSION_FREE` bytes. It ends a gzip bomb long before `DECOMPRESSED` would.
pub const EXPANSION: Limit = Limit::new(400, "decompressed bytes for each of its own", GUNZIP);
pub(crate) const EXPANSION_FREE: usize = 1 << 27;
pub(crate) const NODES: Limit = Limit::new(1 << 24, "nodes in the call tree", SPLIT);
pub(crate) const FRAMES: Limit = Limit::new(1 << 22, "distinct frames", SPLIT);
pub const NAMES: Limit = Limit::new(1 << 29, "bytes in the names of its frames", SPLIT);
pub const METRICS: Limit = Limit::new(1 << 12, "metrics", CHECK);
pub(crate) const VALUES: Limit = Limit::new(1 << 27, "values (nodes times metrics)", SPLIT);
pub(crate) const OPEN_CALLS: Limit = Limit::new(1 << 22, "calls under way at once", CHECK);
pub(crate) const CPUS: Limit = Limit::new(1 << 13, "CPUs", CHECK);
pub(crate) const PPROF_SIZE: Limit = Limit::new(1 << 30, "bytes in a pprof file", SPLIT);
pub(crate) const PPROF_RECORD: Limit = Limit::new(1 << 22, "bytes in a sample or location", CHECK);
pub const PPROF_STRING: Limit = Limit::new(1 << 28, "bytes in a string", CHECK);
pub(crate) const PPROF_ENTRIES: Limit = Limit::new(1 << 23, "entries in its tables", SPLIT);
pub(crate) const PPROF_NOTES: Limit = Limit::new(
    1 << 12,
    "runs merged by another program",
    "give the runs themselves to `kflame view`",
);
pub(crate) const PPROF_STEPS: Limit = Limit::new(1 << 29, "frames in all its samples", SPLIT);

impl Limit {
    const fn new(most: usize, of: &'static str, next_step: &'static str) -> Self {
        Self {
            most,
            of,
            next_step,
        }
    }

    pub(crate) fn check(self, amount: usize) -> Result<(), ReadError> {
        if amount > self.most {
            return Err(ReadError::PastLimit {
                limit: self,
                line: None,
            });
        }
        Ok(())
    }
}

/// A profile that grows only as far as the limits allow.
pub(crate) struct Bounded {
    pub profile: Profile,
    name_bytes: usize,
}

impl Default for Bounded {
    fn default() -> Self {
        Self::new()
    }
}

impl Bounded {
    pub fn new() -> Self {
        Self {
            profile: Profile::new(Vec::new()),
            name_bytes: 0,
        }
    }

    /// Accounts for text that is about to be copied. A file can use one long name many times.
    pub fn reserve_text(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.name_bytes = self.name_bytes.saturating_add(bytes);
        NAMES.check(self.name_bytes)
    }

    pub fn intern(&mut self, frame: Frame) -> Result<FrameId, ReadError> {
        let id = self.profile.intern(frame);
        FRAMES.check(self.profile.frames().len())?;
        Ok(id)
    }

    /// For a frame that may have been met before, and whose text has not been reserved.
    pub fn intern_counting_text(&mut self, frame: Frame) -> Result<FrameId, ReadError> {
        let file = frame.source.as_ref().map(|it| &it.file);
        let texts = [Some(&frame.name), frame.module.as_ref(), file];
        let bytes = texts.into_iter().flatten().map(String::len).sum();
        let known = self.profile.frames().len();
        let id = self.intern(frame)?;
        if id.index() == known {
            self.reserve_text(bytes)?;
        }
        Ok(id)
    }

    pub fn add_metric(&mut self, metric: Metric) -> Result<usize, ReadError> {
        let metrics = self.profile.metrics().len() + 1;
        METRICS.check(metrics)?;
        VALUES.check(self.profile.nodes().len().saturating_mul(metrics))?;
        self.reserve_text(metric.to_string().len())?;
        Ok(self.profile.add_metric(metric))
    }

    pub fn child(&mut self, parent: NodeId, frame: FrameId) -> Result<NodeId, ReadError> {
        let node = self.profile.child(parent, frame);
        NODES.check(node.index())?;
        VALUES.check(node.index().saturating_mul(self.profile.metrics().len()))?;
        Ok(node)
    }
}

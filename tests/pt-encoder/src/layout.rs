//! The ways in which an execution can be laid out in a perf.data.

use crate::decoded::Decoded;
use crate::tracer::Settings;

#[derive(Clone)]
pub struct Layout {
    /// With none, each thread has a buffer of its own.
    pub cpus: Option<u32>,
    /// The most steps that a thread takes before it is interrupted, and perhaps moved.
    pub longest_slice: usize,
    /// How much trace perf copies at a time.
    pub buffer_bytes: usize,
    pub settings: Settings,
    pub overflow: Option<Overflow>,
    pub sampling: Option<Sampling>,
}

#[derive(Clone, Copy)]
pub struct Overflow {
    /// It starts at the first chance after this many instructions.
    pub after: u64,
    pub steps: usize,
}

/// A sample is taken in each system call, and whenever a slice ends in user code.
#[derive(Clone)]
pub struct Sampling {
    /// That of each system call, innermost first.
    pub kernel_stack: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub tid: u32,
    /// How many instructions the thread had run.
    pub after: usize,
    pub is_in_kernel: bool,
}

/// What a file truly holds.
#[derive(Default)]
pub struct Encoded {
    pub truth: Decoded,
    pub samples: Vec<Sample>,
    pub migrations: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            cpus: None,
            longest_slice: 5000,
            buffer_bytes: 4096,
            settings: Settings::default(),
            overflow: None,
            sampling: None,
        }
    }
}

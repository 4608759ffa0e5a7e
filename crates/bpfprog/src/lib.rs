//! The BPF programs that a kernel has loaded, or that a perf.data holds: a list of them, how often
//! and for how long they run, and their machine code.

mod catalog;
pub mod dump;
pub mod list;
pub mod top;

use std::time::Duration;

pub use catalog::{Recorded, loaded};

/// How often the rings of samples are emptied, and new programs looked for.
const TICK: Duration = Duration::from_millis(20);

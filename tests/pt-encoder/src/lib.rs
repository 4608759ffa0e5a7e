//! Encodes real executions as Intel PT, so that tests and benchmarks need no such hardware.
//!
//! An [`Execution`] comes from a recording of single steps, and [`encode`] lays it out as perf
//! would have recorded it. [`logged`] does the same for a kernel whose instructions QEMU logged.

mod decoded;
mod encode;
mod execution;
mod layout;
pub mod logged;
mod packets;
pub mod programs;
mod schedule;
mod side_band;
mod trace_file;
mod tracer;

pub use decoded::{Decoded, Spans};
pub use encode::{encode, encode_repeated};
pub use execution::{Execution, Phase};
pub use layout::{Encoded, Layout, Overflow, Sample, Sampling};
pub use trace_file::KERNEL_TEXT;
pub use tracer::{Settings, Step};

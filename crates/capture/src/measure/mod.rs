//! What can be measured. Each has its programs in the folder of the same name under `bpf`.

pub mod callers;
pub mod errors;
pub mod events;
pub mod sample;
pub mod span;
pub mod syscalls;
pub mod timeline;
pub mod timing;

//! What can be measured. Each has its programs in the folder of the same name under `bpf`.

pub mod callers;
pub mod events;
pub mod sample;
pub mod syscalls;
pub mod timing;

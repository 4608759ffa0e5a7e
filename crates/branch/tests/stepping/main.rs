//! Single-steps real programs, and compares the traces with what libgcc's unwinder and perf say.
#![cfg(target_arch = "x86_64")]

mod behaviour;
mod chains;
#[path = "../programs/mod.rs"]
mod programs;
mod replay;

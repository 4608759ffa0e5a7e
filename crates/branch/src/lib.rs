//! Call chains from branch traces.
//!
//! A [`recording`] knows what lay at each address at each time. [`decode`] turns its trace into
//! a [`flow`] of events that no longer depends on the hardware.

pub mod decode;
pub mod disassembly;
pub mod flow;
pub mod recording;

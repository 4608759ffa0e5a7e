//! Call chains from branch traces.
//!
//! A [`recording`] knows what lay at each address at each time. [`decode`] turns its trace into
//! a [`flow`] of events that no longer depends on the hardware, and the [`machine`] follows that with a
//! call stack for each task. [`listing`] prints the result, and [`convert`] makes a profile of it.
//! New traces come from [`record`], or from [`step`] where there is no hardware.

pub mod convert;
mod cpus;
pub mod decode;
pub mod disassembly;
pub mod flow;
pub mod follow;
pub mod functions;
pub mod listing;
pub mod machine;
pub mod record;
pub mod recording;
pub mod step;

pub use cpus::CpuList;

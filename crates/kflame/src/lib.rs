//! The parts of the `kflame` binary. They are a library so that tests can drive the run loop with a
//! source that needs no privileges; this is not a stable interface.

#![doc(hidden)]

pub mod args;
pub mod commands;
pub mod console;
pub mod exit;
mod inlines;
mod input;
mod output;
pub mod run;

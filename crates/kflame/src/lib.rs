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

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, since a run must still end in order after another thread's panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Live flame graphs, in a terminal and in a browser. Both read nothing but profiles, and the
//! source files that those name.

pub mod source;
pub mod terminal;
pub mod web;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: after a panic the terminal must still be restored, and the run must go on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

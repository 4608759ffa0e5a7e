//! Support for the tests that run the real kflame binary as root in a throwaway guest.
//!
//! Everything here panics on failure, gives up after [`process::TIMEOUT`], and undoes its changes
//! to the kernel when dropped.

pub mod bpf;
pub mod crowd;
pub mod driver;
pub mod events;
pub mod expressions;
pub mod ftrace;
pub mod kernel;
pub mod kflame;
pub mod known_stacks;
pub mod load;
pub mod platform;
pub mod process;
pub mod report;
pub mod stacks;
pub mod timing;
pub mod tracers;
pub mod waiters;

use std::io::Write;

/// Whether this is a guest, whose kernel the tests may hook and change.
///
/// # Panics
/// Outside a guest with `CI=true`, where a skip would pass unnoticed.
pub fn in_guest() -> bool {
    let is = |name, value| std::env::var(name).is_ok_and(|found| found == value);
    if is("KFLAME_GUEST", "1") {
        return true;
    }
    let reason = "this test needs a guest; `cargo xtask test` boots one";
    assert!(!is("CI", "true"), "{reason}");
    note(&format!("skipped: {reason}"));
    false
}

/// Prints a line that the test harness shows even when the test passes.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// The first line of every test: returns unless [`in_guest`], and that guest meets each
/// [`platform::Need`] that is named.
#[macro_export]
macro_rules! guest_only {
    ($($need:ident),*) => {
        if !$crate::in_guest() $(|| !$crate::platform::has($crate::platform::Need::$need))* {
            return;
        }
    };
}

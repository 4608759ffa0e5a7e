//! Black-box tests of the kflame binary. They run as root in a guest, one at a time.

/// The name and the bytes of a workload that the build script made.
macro_rules! built {
    ($name:literal) => {
        (
            $name,
            &include_bytes!(concat!(env!("OUT_DIR"), "/", $name))[..],
        )
    };
}

mod accounting;
mod arm64;
mod audits;
mod command;
mod errors;
mod events;
mod filters;
mod finding_drivers;
mod inlines;
mod leaks;
mod listing;
mod lockdown;
mod locks;
mod manual;
mod messages;
mod modules;
mod nesting;
mod other_tracers;
mod output;
mod page;
mod places;
mod preemption;
mod privileges;
mod programs;
mod queued_work;
mod quirks;
mod reloads;
mod remembered;
mod sampling;
mod saving;
mod scope;
mod serving;
mod snapshots;
mod soak;
mod spans;
mod stacks;
mod syscalls;
mod targets;
mod terminal;
mod timing;
mod tracepoints;
mod truth;
mod user_stacks;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Writes a file that anyone may run.
fn install(path: impl AsRef<Path>, bytes: &[u8]) {
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

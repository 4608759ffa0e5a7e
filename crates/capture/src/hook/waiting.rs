//! Kprobes defined in tracefs: the only hooks that wait for a module, and come back with it.
//!
//! Unlike a descriptor, a definition outlives a killed process, so each run sweeps up after those.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kflame_kernel::{Function, Tracefs};

use super::link::When;

/// Followed by the id of the process that made the definitions.
const GROUP_PREFIX: &str = "kflame_";
/// How many calls of one function can be under way at once.
const RETURN_SLOTS: u32 = 256;

/// Dropping it removes the definitions, which nothing may use by then.
pub(super) struct WaitingProbes {
    commands: File,
    folder: PathBuf,
    group: String,
    /// Random, since a kflame in another PID namespace may have the same group, and the kernel
    /// merges definitions of one name.
    run: u32,
    defined: usize,
}

impl WaitingProbes {
    pub fn open(tracefs: &Tracefs) -> io::Result<Self> {
        let path = tracefs.path("kprobe_events");
        let group = format!("{GROUP_PREFIX}{}", std::process::id());
        let probes = Self {
            // Without append, opening the file would delete everybody's definitions.
            commands: File::options().append(true).open(&path)?,
            folder: tracefs.path(format!("events/{group}")),
            group,
            run: RandomState::new().hash_one(()) as u32,
            defined: 0,
        };
        for line in fs::read_to_string(path)?.lines() {
            let event = line.split([':', ' ']).nth(1).unwrap_or_default();
            let owner = event
                .strip_prefix(GROUP_PREFIX)
                .and_then(|it| it.split_once('/'));
            let is_gone = |pid: u32| {
                pid == std::process::id() || !Path::new(&format!("/proc/{pid}")).exists()
            };
            // The kernel keeps one that is in use, such as by a kflame in another PID namespace.
            if owner
                .and_then(|(pid, _)| pid.parse().ok())
                .is_some_and(is_gone)
            {
                probes.remove(event);
            }
        }
        Ok(probes)
    }

    /// Gives the id of the new trace event.
    pub fn define(&mut self, module: &str, function: &Function, when: When) -> io::Result<u64> {
        let is_plain = |name: &str| {
            name.bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"_.".contains(&it))
        };
        if function.namesake.is_some() || !is_plain(module) || !is_plain(&function.name) {
            return Err(io::Error::other(
                "its name alone does not find it after a reload",
            ));
        }
        let kind = match when {
            When::Entry => "p".to_owned(),
            When::Return => format!("r{RETURN_SLOTS}"),
        };
        let (group, event) = (&self.group, self.event(self.defined));
        let command = format!("{kind}:{group}/{event} {module}:{}\n", function.name);
        (&self.commands).write_all(command.as_bytes())?;
        self.defined += 1;
        let id = fs::read_to_string(self.folder.join(format!("{event}/id")))?;
        id.trim().parse().map_err(io::Error::other)
    }

    fn event(&self, number: usize) -> String {
        format!("hook_{:x}_{number}", self.run)
    }

    fn remove(&self, event: &str) {
        let _ = (&self.commands).write_all(format!("-:{event}\n").as_bytes());
    }
}

impl Drop for WaitingProbes {
    fn drop(&mut self) {
        for number in 0..self.defined {
            self.remove(&format!("{}/{}", self.group, self.event(number)));
        }
    }
}

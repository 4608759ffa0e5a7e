//! Records a command's branches with no tracing hardware, by single-stepping it.
//!
//! The result is a perf.data of Intel BTS. A branch into the kernel goes to 0, and one out of it
//! comes from 0. Page faults and interrupts cannot be seen.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::fs::File;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::AtomicBool;

#[derive(Clone, Debug, Default)]
pub struct Stepped {
    pub status: ExitStatus,
    /// A `rep` instruction counts once.
    pub instructions: u64,
    /// With those into and out of the kernel.
    pub branches: u64,
    pub tasks: u64,
    /// What the recording lacks.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("kflame can single-step only on x86-64\n  record on an x86-64 machine, or a guest")]
    Unsupported,
    /// The command did not run.
    #[error("cannot run the command: {0}")]
    Spawn(io::Error),
    #[error(
        "cannot single-step the command: ptrace failed: {0}\n  \
         `sysctl kernel.yama.ptrace_scope`, a container's seccomp filter or a debugger can forbid it"
    )]
    Ptrace(io::Error),
    #[error("cannot write the trace: {0}")]
    Write(io::Error),
}

/// A command that is no longer being stepped, and may still be running.
pub struct Followed {
    pub child: Child,
    /// Its status, if that has been collected. [`Stepped::status`] is not yet set.
    pub reaped: Option<ExitStatus>,
    /// The processes that were still running, if the command was.
    pub unfinished: Vec<u32>,
    pub stepped: Stepped,
    /// What cut the trace short. The file holds what came before.
    pub failure: Option<Error>,
}

/// Steps the command, its threads and its children until it ends, or `stop` is set. Whatever
/// is left of them then runs on freely. `out` must be an empty file.
pub fn follow(command: Command, out: &File, stop: &AtomicBool) -> Result<Followed, Error> {
    #[cfg(target_arch = "x86_64")]
    return x86::follow(command, out, stop);
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = (command, out, stop);
        Err(Error::Unsupported)
    }
}

/// Follows the command to its end.
pub fn record(command: Command, out: &File) -> Result<Stepped, Error> {
    let mut followed = follow(command, out, &AtomicBool::new(false))?;
    let status = followed.reaped.map_or_else(|| followed.child.wait(), Ok);
    followed.stepped.status = status.map_err(Error::Spawn)?;
    followed.failure.map_or(Ok(followed.stepped), Err)
}

//! A process that waits until it may become COMMAND, so that perf can attach to it first.
//!
//! The user must be able to debug it, so it is a kflame started afresh. A fork would still have
//! this one's memory and descriptors.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{CapabilitySet, capabilities, capability_is_in_ambient_set, set_capabilities};

use super::signals;

/// As `argv[0]`, makes kflame a holder. A socket's number, and COMMAND's path and `argv` follow.
const NAME: &str = "kflame-holder";

/// kflame's end. If it is dropped early, COMMAND never runs.
pub(super) struct Holder(UnixStream);

impl Holder {
    /// Also gives what starts it, which must be dropped once it has.
    pub fn of(path: &Path, name: &OsStr, arguments: &[OsString]) -> io::Result<(Command, Self)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).arg(theirs.as_raw_fd().to_string());
        command.arg(path).arg(name).args(arguments);
        // SAFETY: the closure only makes system calls.
        unsafe {
            command.pre_exec(move || {
                signals::unblock_all();
                Ok(fcntl_setfd(theirs.as_fd(), FdFlags::empty())?)
            });
        }
        Ok((command, Self(ours)))
    }

    pub fn wait_until_ready(&mut self) -> io::Result<()> {
        self.0.read_exact(&mut [0])
    }

    /// Returns once COMMAND runs, or cannot.
    pub fn release(mut self) -> io::Result<()> {
        let mut errno = [0; 4];
        self.0.write_all(&[0])?;
        match self.0.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }
}

/// `None` unless this process was started as a holder. Returns only if COMMAND does not run.
pub fn hold_command() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    words.next().filter(|name| name == NAME)?;
    let descriptor = words.next()?.to_str()?.parse().ok().filter(|&it| it >= 0)?;
    let mut command = Command::new(words.next()?);
    command.arg0(words.next()?).args(words);
    // SAFETY: the process has opened nothing, so nothing else in it owns the descriptor.
    let mut socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    let mut hold = || -> io::Result<()> {
        shed_file_capabilities()?;
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        socket.write_all(&[0])?;
        socket.read_exact(&mut [0])?;
        let errno = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
        socket.write_all(&errno.to_ne_bytes())
    };
    let _ = hold();
    Some(ExitCode::from(125))
}

/// Does now what the exec is about to do, so that perf can attach before it. Without CAP_PERFMON,
/// perf can follow only a process that is dumpable and has no capability that perf lacks, and a
/// kflame with file capabilities is neither.
fn shed_file_capabilities() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    // Root's capabilities and ambient ones outlive an exec, so perf has them too. A file's
    // capabilities clear the ambient set.
    let is_ambient = |it| capability_is_in_ambient_set(it) == Ok(true);
    let is_root = process::getuid().is_root() || process::geteuid().is_root();
    if is_root || sets.permitted.is_empty() || sets.permitted.iter().any(is_ambient) {
        return Ok(());
    }
    (sets.permitted, sets.effective) = (CapabilitySet::empty(), CapabilitySet::empty());
    set_capabilities(None, sets)?;
    Ok(process::set_dumpable_behavior(DumpableBehavior::Dumpable)?)
}

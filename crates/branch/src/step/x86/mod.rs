//! Starts the command under a tracer, and follows it.

mod process;
mod ptrace;
mod task;
mod trace;
mod tracer;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, fs, panic, thread};

use self::ptrace::Tracee;
use self::trace::Trace;
use super::{Error, Followed};

const PAUSE: Duration = Duration::from_millis(1);

pub(super) fn follow(
    mut command: Command,
    out: &File,
    stop: &AtomicBool,
) -> Result<Followed, Error> {
    let words = Vec::from_iter(env::args_os());
    let words = Vec::from_iter(words.iter().map(|it| it.as_bytes()));
    let trace = Trace::new(out, &words).map_err(Error::Write)?;
    let (ours, theirs) = UnixStream::pair().map_err(Error::Spawn)?;
    hold_before_exec(&mut command, &ours, &theirs).map_err(Error::Spawn)?;
    // A thread of its own waits for none of the caller's children, and its end releases the
    // tasks that sleep in system calls without waking them.
    let (child, (tracer, outcome)) = thread::scope(|scope| {
        let tracer = scope.spawn(|| {
            let outcome = seize(&ours).map(|it| it.map(|root| tracer::run(root, trace, stop)));
            (fs::read_link("/proc/thread-self"), outcome)
        });
        let child = command.spawn();
        let _ = theirs.shutdown(Shutdown::Both);
        let joined = tracer.join();
        (child, joined.unwrap_or_else(|it| panic::resume_unwind(it)))
    });
    // Until the kernel has done with the thread, a wait would take its tracees' stops.
    while (tracer.as_ref()).is_ok_and(|it| Path::new("/proc").join(it).exists()) {
        thread::sleep(PAUSE);
    }
    let outcome = outcome.map_err(Error::Ptrace)?;
    let child = child.map_err(Error::Spawn)?;
    let outcome = outcome.unwrap_or_default();
    Ok(Followed {
        child,
        reaped: outcome.reaped,
        unfinished: outcome.unfinished,
        stepped: outcome.stepped,
        failure: outcome.failure,
    })
}

/// Makes the child send its pid, and wait for leave to go on. PTRACE_TRACEME would be simpler,
/// but cannot leave a task stopped for job control.
fn hold_before_exec(
    command: &mut Command,
    ours: &UnixStream,
    theirs: &UnixStream,
) -> io::Result<()> {
    let (ours, mut theirs) = (ours.as_raw_fd(), theirs.try_clone()?);
    // SAFETY: the closure only makes system calls, and closes the child's own copy of `ours`.
    unsafe {
        command.pre_exec(move || {
            libc::close(ours);
            theirs.write_all(&std::process::id().to_ne_bytes())?;
            theirs.read_exact(&mut [0])
        });
    }
    Ok(())
}

/// Gives the command stopped in its exec, or `None` if it never came so far.
fn seize(mut socket: &UnixStream) -> io::Result<Option<Tracee>> {
    let mut pid = [0; 4];
    if socket.read_exact(&mut pid).is_err() {
        return Ok(None);
    }
    let root = Tracee(u32::from_ne_bytes(pid));
    let released = root.seize().and_then(|()| socket.write_all(&[0]));
    let _ = socket.shutdown(Shutdown::Write);
    released?;
    Ok(root.run_to_exec()?.then_some(root))
}

//! Starts the command under a tracer, and sees it to its end.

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
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use self::ptrace::Tracee;
use self::trace::Trace;
use self::tracer::Outcome;
use super::{Error, Stepped};

const TIME_TO_END: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(1);

pub(super) fn record(
    mut command: Command,
    out: &File,
    stop: &AtomicBool,
) -> Result<Stepped, Error> {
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
    let mut child = child.map_err(Error::Spawn)?;
    let outcome = outcome.unwrap_or_default();
    let status = end(&mut child, &outcome, stop).map_err(Error::Spawn)?;
    match outcome.failure {
        Some(error) => Err(error),
        None => Ok(Stepped {
            status,
            ..outcome.stepped
        }),
    }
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

fn end(child: &mut Child, outcome: &Outcome, stop: &AtomicBool) -> io::Result<ExitStatus> {
    let terminate = |pid| {
        Tracee(pid).signal_process(libc::SIGTERM);
        Tracee(pid).signal_process(libc::SIGCONT);
    };
    outcome.unfinished.iter().copied().for_each(terminate);
    if let Some(status) = outcome.reaped {
        return Ok(status);
    }
    let mut asked = outcome.unfinished.contains(&child.id()).then(Instant::now);
    while child.try_wait()?.is_none() {
        match asked {
            Some(time) if time.elapsed() > TIME_TO_END => child.kill()?,
            // A command that could not be stepped is still running.
            None if stop.load(Ordering::Relaxed) && !outcome.stepped.warnings.is_empty() => {
                terminate(child.id());
                asked = Some(Instant::now());
            }
            _ => {}
        }
        thread::sleep(PAUSE);
    }
    child.wait()
}

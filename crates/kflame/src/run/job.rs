//! The run of a command that works through steps of its own, and ends when they are done.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;
use std::{panic, thread};

use kflame_capture::Progress;

use super::Lifetime;
use crate::console;

/// Tells a job whether the run goes on.
pub struct Clock {
    ended: Receiver<()>,
    /// Each step would repeat them.
    notes_shown: HashSet<String>,
}

impl kflame_analysis::Clock for Clock {
    fn sleep(&self, time: Duration) -> bool {
        self.ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}

impl Progress for Clock {
    fn note(&mut self, text: &str) {
        if self.notes_shown.insert(text.into()) {
            console::note(text);
        }
    }

    fn attaching(&mut self, _: usize, _: usize) {}

    fn cancelled(&self) -> bool {
        self.ended.try_recv() == Err(TryRecvError::Disconnected)
    }
}

/// Runs `job` beside COMMAND. Whichever ends first ends the other.
pub fn run_job<T: Send>(
    lifetime: Lifetime,
    job: impl FnOnce(&mut Clock) -> T + Send,
) -> anyhow::Result<(T, ExitCode)> {
    let end = lifetime.ender();
    let mut running = lifetime.start(true)?;
    let (keep_going, ended) = mpsc::channel();
    let result = thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let mut clock = Clock {
                ended,
                notes_shown: HashSet::new(),
            };
            let result = panic::catch_unwind(panic::AssertUnwindSafe(|| job(&mut clock)));
            end();
            result
        });
        running.wait();
        drop(keep_going);
        running.ask_command_to_end();
        worker.join().flatten()
    });
    let code = running.finish();
    Ok((result.unwrap_or_else(|it| panic::resume_unwind(it)), code))
}

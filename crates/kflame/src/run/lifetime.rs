//! When a run ends: by `-d`, a signal, the end of COMMAND, or the exit of the `--pid` process.

use std::process::{self, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, anyhow};
use kflame_capture::Progress;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Event;
use super::child::{Child, Program};
use super::descendants::Descendants;
use super::progress::Attaching;
use super::signals::Signals;
use crate::args::RunArgs;
use crate::{console, exit};

/// How long COMMAND has to end after each signal.
const GRACE: Duration = Duration::from_secs(2);
/// No signal tells of a process that kflame has just adopted.
const LOOK_FOR_ORPHANS_EVERY: Duration = Duration::from_millis(100);

/// The conditions that end a run, checked and being watched.
pub struct Lifetime {
    duration: Option<Duration>,
    program: Option<Program>,
    signals: Arc<Signals>,
    events: Receiver<Event>,
    pub(super) sender: Sender<Event>,
}

/// A run that is under way.
pub struct Running {
    lifetime: Lifetime,
    child: Option<Child>,
    started: Instant,
    ending: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// `-d` ran out, the process of `--pid` exited, a job is done, or the reader has seen enough.
    AsAsked,
    CommandEnded,
    Signalled,
    /// COMMAND has had the same Ctrl-C.
    CtrlC,
}

impl Lifetime {
    /// Must be called before any thread starts. From here on, signals do not kill kflame.
    pub fn prepare(args: &RunArgs, pid: Option<u32>) -> anyhow::Result<Self> {
        let command = args.command.split_first();
        let program = command
            .map(|(name, rest)| Program::find(name, rest))
            .transpose()?;
        let (sender, events) = mpsc::channel();
        let signals = Signals::watch(sender.clone()).context("cannot watch for signals")?;
        if let Some(pid) = pid {
            watch_exit(pid, sender.clone()).map_err(|error| cannot_follow(pid, &error))?;
        }
        Ok(Self {
            duration: args.duration,
            program,
            signals,
            events,
            sender,
        })
    }

    /// Runs `attach` with a progress line. A signal meanwhile cancels the run.
    pub fn attach<T>(
        &self,
        attach: impl FnOnce(&mut dyn Progress) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let attached = attach(&mut Attaching::new(&self.signals));
        console::clear_status();
        match self.signals.received() {
            Some(signal) => Err(exit::Kind::Signal(signal)
                .error("interrupted while attaching; nothing was written")),
            None => attached,
        }
    }

    /// Starts the clock and COMMAND, whose output goes to standard error if `stdout_is_taken`.
    pub fn start(self, stdout_is_taken: bool) -> anyhow::Result<Running> {
        let started = Instant::now();
        let child = self
            .program
            .as_ref()
            .map(|program| program.start(stdout_is_taken))
            .transpose()?;
        Ok(self.running(child, started))
    }

    /// Like [`Self::start`], once `prepare` has run with the id that COMMAND will have. A process
    /// that it starts needs [`Running::spare`].
    pub fn start_after<T>(
        self,
        prepare: impl FnOnce(Option<u32>) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Running, T)> {
        let prepare = |pid| self.attach(|_| prepare(pid));
        let (child, prepared) = match &self.program {
            Some(program) => {
                let (child, prepared) = program.start_after(|pid| prepare(Some(pid)))?;
                (Some(child), prepared)
            }
            None => (None, prepare(None)?),
        };
        Ok((self.running(child, Instant::now()), prepared))
    }

    /// Leaves starting COMMAND to the caller, and [`Running::adopt`] takes it back.
    pub fn take_program(&mut self) -> Option<Program> {
        self.program.take()
    }

    /// What ends the run from another thread, as if `-d` had run out.
    pub fn ender(&self) -> impl Fn() + Send + use<> {
        let events = self.sender.clone();
        move || drop(events.send(Event::Done))
    }

    fn running(self, child: Option<Child>, started: Instant) -> Running {
        if let Some(child) = &child {
            let _ = self.signals.command.set(child.descendants.clone());
        }
        Running {
            lifetime: self,
            child,
            started,
            ending: None,
        }
    }
}

impl Running {
    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn has_command(&self) -> bool {
        self.child.is_some()
    }

    /// Keeps a child of kflame from being ended with COMMAND. Its status may still be collected.
    pub fn spare(&mut self, pid: u32) {
        if let Some(child) = &mut self.child {
            child.descendants.leave_out(pid);
        }
    }

    /// Takes over a COMMAND that the caller started, with its status if that has been collected.
    pub fn adopt(
        &mut self,
        command: &process::Child,
        status: Option<ExitStatus>,
        descendants: Descendants,
    ) {
        let _ = self.lifetime.signals.command.set(descendants.clone());
        self.child
            .insert(Child::new(command, status, descendants))
            .reap();
    }

    /// Sleeps until the run should end.
    pub fn wait(&mut self) {
        let limit = self.lifetime.duration.unwrap_or(Duration::MAX);
        self.ending = Some(loop {
            if self
                .child
                .as_ref()
                .is_some_and(|child| child.code.is_some())
            {
                break Ending::CommandEnded;
            }
            match self.next_event(self.started, limit) {
                None | Some(Event::Done) => break Ending::AsAsked,
                Some(Event::Signal {
                    from_terminal: true,
                }) => break Ending::CtrlC,
                Some(Event::Signal { .. }) => break Ending::Signalled,
                Some(Event::ChildChanged) => {}
            }
        });
    }

    /// Tells COMMAND to end, unless it knows, and does not wait for it.
    pub fn ask_command_to_end(&mut self) {
        if matches!(self.ending, Some(Ending::AsAsked | Ending::Signalled)) {
            self.terminate_command();
        }
    }

    /// Sees COMMAND out, after [`Self::ask_command_to_end`], and gives kflame's exit code.
    pub fn finish(mut self) -> ExitCode {
        if self.ending == Some(Ending::CtrlC) {
            // Background jobs of a shell ignore Ctrl-C, and outlive it.
            self.wait_for_command(|child| child.code.is_some());
            self.terminate_command();
        }
        let has_ended = |child: &mut Child| {
            // A process that was forked just as its parent got SIGTERM turns up as an orphan.
            child.descendants.terminate();
            child.is_gone_with_descendants()
        };
        if self.ending != Some(Ending::CommandEnded) && !self.wait_for_command(has_ended) {
            console::warn("COMMAND did not end on SIGTERM, so it is killed");
            let gone = self.wait_for_command(|child| {
                // Again at each wake-up, for the processes that were forked meanwhile.
                child.kill();
                child.is_gone_with_descendants()
            });
            if !gone {
                console::warn(
                    "COMMAND is still there after SIGKILL; it may be stuck in the kernel",
                );
            }
        }
        match self.child {
            Some(child) if self.ending != Some(Ending::AsAsked) => child
                .code
                .unwrap_or(exit::Kind::Signal(libc::SIGKILL).code(true)),
            _ => ExitCode::SUCCESS,
        }
    }

    fn terminate_command(&mut self) {
        if let Some(child) = &mut self.child {
            child.terminate();
        }
    }

    /// Tells whether `done` came true within the grace period.
    fn wait_for_command(&mut self, done: impl Fn(&mut Child) -> bool) -> bool {
        let since = Instant::now();
        while !self.child.as_mut().is_none_or(&done) {
            if since.elapsed() >= GRACE {
                return false;
            }
            self.next_event(Instant::now(), LOOK_FOR_ORPHANS_EVERY);
        }
        true
    }

    /// Gives `None` once `limit` has passed.
    fn next_event(&mut self, since: Instant, limit: Duration) -> Option<Event> {
        let left = limit.checked_sub(since.elapsed())?;
        let event = self.lifetime.events.recv_timeout(left).ok()?;
        if let (Event::ChildChanged, Some(child)) = (&event, &mut self.child) {
            child.reap();
        }
        Some(event)
    }
}

fn watch_exit(pid: u32, events: Sender<Event>) -> io::Result<()> {
    let pid = i32::try_from(pid)
        .ok()
        .and_then(Pid::from_raw)
        .ok_or(Errno::SRCH)?;
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    thread::Builder::new()
        .name("pid-watch".into())
        .spawn(move || {
            if retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None)).is_ok() {
                let _ = events.send(Event::Done);
            }
        })?;
    Ok(())
}

fn cannot_follow(pid: u32, error: &io::Error) -> anyhow::Error {
    let cause = match error.raw_os_error() {
        Some(libc::EINVAL | libc::ENOENT) => "it is a thread".into(),
        _ => console::cause(error),
    };
    anyhow!(
        "cannot follow process {pid}: {cause}\n  --pid takes a running process's id, as `pgrep` prints it"
    )
}

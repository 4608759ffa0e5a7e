//! One thread takes every signal, so that none interrupts a system call elsewhere.

use std::mem::MaybeUninit;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use rustix::process::Signal;

use super::Event;
use super::descendants::Descendants;

/// `timeout` and `sudo` can deliver one signal twice. That must not cost the final profile.
const ECHO_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Signals {
    first: OnceLock<i32>,
    /// Killed on a second signal.
    pub command: OnceLock<Descendants>,
}

impl Signals {
    /// Must be called before any other thread starts, since threads inherit the signal mask.
    pub fn watch(events: Sender<Event>) -> io::Result<Arc<Self>> {
        let mut watched = vec![libc::SIGINT, libc::SIGTERM, libc::SIGCHLD];
        // `nohup` ignores SIGHUP so that the run goes on.
        if !is_ignored(libc::SIGHUP) {
            watched.push(libc::SIGHUP);
        }
        let set = set_of(&watched);
        // SAFETY: `set` is initialised, and no handler is installed. An inherited SIG_IGN for
        // SIGCHLD would discard COMMAND's status; SIGXFSZ would kill instead of failing a write.
        // SA_NOCLDSTOP spares a signal for each step of a single-stepped COMMAND.
        unsafe {
            let mut by_default: libc::sigaction = std::mem::zeroed();
            by_default.sa_flags = libc::SA_NOCLDSTOP;
            libc::sigaction(libc::SIGCHLD, &by_default, ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(&[libc::SIGXFSZ]), ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        }
        let signals = Arc::new(Self::default());
        let shared = Arc::clone(&signals);
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || shared.serve(&set, &events))?;
        Ok(signals)
    }

    /// The signal that asked kflame to stop, if one has.
    pub fn received(&self) -> Option<i32> {
        self.first.get().copied()
    }

    fn serve(&self, set: &libc::sigset_t, events: &Sender<Event>) {
        let mut first_at: Option<Instant> = None;
        loop {
            let info = next_signal(set);
            match (info.si_signo, first_at) {
                (libc::SIGCHLD, _) => drop(events.send(Event::ChildChanged)),
                (signal, None) => {
                    first_at = Some(Instant::now());
                    let _ = self.first.set(signal);
                    let from_terminal = signal == libc::SIGINT && info.si_code == libc::SI_KERNEL;
                    let _ = events.send(Event::Signal { from_terminal });
                }
                // A closing terminal and its shell each send a hang-up.
                (libc::SIGHUP, _) => {}
                (_, Some(first_at)) if first_at.elapsed() < ECHO_TIME => {}
                (signal, _) => self.exit_at_once(signal),
            }
        }
    }

    fn exit_at_once(&self, signal: i32) -> ! {
        if let Some(command) = self.command.get() {
            command.signal(&[Signal::KILL]);
        }
        kflame_views::terminal::restore();
        // SAFETY: `_exit` runs no clean-up that could race with other threads. The kernel detaches
        // the hooks as it closes their descriptors.
        unsafe { libc::_exit(128 + signal) }
    }
}

/// Undoes the mask in a child. It is safe to call between `fork` and `exec`.
pub fn unblock_all() {
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(&[]), ptr::null_mut()) };
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action this only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn next_signal(set: &libc::sigset_t) -> libc::siginfo_t {
    let mut info = MaybeUninit::zeroed();
    // SAFETY: both pointers are valid, and success fills `info`. The only failure is EINTR.
    unsafe {
        while libc::sigwaitinfo(set, info.as_mut_ptr()) < 0 {}
        info.assume_init()
    }
}

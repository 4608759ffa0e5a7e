//! Taking the terminal over, and giving it back as it was.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};
use std::{mem, panic, ptr, thread};

use ratatui::layout::Rect;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use crate::lock;

/// The alternate screen, no cursor, no wrapping, and reports of buttons but not of movement.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1000h\x1b[?1006h";
/// The last row is where the prompt belongs on a console that has no alternate screen.
const LEAVE: &[u8] = b"\x1b[0m\x1b[?1006l\x1b[?1000l\x1b[?7h\x1b[999;1H\x1b[K\x1b[?1049l\x1b[?25h";

/// How long leaving waits for a terminal that takes no more output.
const PATIENCE: Duration = Duration::from_secs(2);

/// `None` while no view is open. It is never held while waiting for the terminal to take a picture.
static TAKEN: Mutex<Option<Taken>> = Mutex::new(None);
/// Held while writing, so that nothing is drawn after leaving.
static WRITING: Mutex<()> = Mutex::new(());

struct Taken {
    keyboard: File,
    /// Wakes the view's thread, so that a panic in another thread ends the view too.
    waker: UnixStream,
    /// `None` while the shell has the terminal.
    old_modes: Option<Termios>,
    /// What undoes all that was written on entering.
    on_leaving: &'static [u8],
}

/// The right to draw. Dropping it restores the terminal.
pub struct Screen {
    pub keyboard: File,
}

impl Screen {
    pub fn open(waker: UnixStream) -> io::Result<Self> {
        if !io::stdout().is_terminal() {
            return Err(io::Error::other("standard output is not a terminal"));
        }
        // An emergency shell on a console has no controlling terminal.
        let mut options = File::options();
        let keyboard = (options
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/tty"))
        .or_else(|_| io::stdout().as_fd().try_clone_to_owned().map(File::from))?;
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                restore();
                report(info);
            }));
        });
        let mut taken = lock(&TAKEN);
        if taken.is_some() {
            return Err(io::Error::other("a terminal view is open already"));
        }
        *taken = Some(Taken {
            keyboard: keyboard.try_clone()?,
            waker,
            old_modes: None,
            on_leaving: &[],
        });
        Ok(Self { keyboard })
    }

    /// Whether nobody has called [`restore`].
    pub fn is_open(&self) -> bool {
        lock(&TAKEN).is_some()
    }

    pub fn is_in_foreground(&self) -> bool {
        is_in_foreground(&self.keyboard)
    }

    /// It can be repeated: a shell changes the modes of a job that a signal has stopped.
    pub fn enter(&self) -> io::Result<()> {
        self.set_modes(LEAVE, |modes| {
            // A serial line keeps its parity and its word size.
            let line = modes.control_modes;
            modes.make_raw();
            modes.control_modes = line;
        })?;
        self.write(ENTER)
    }

    /// Keys then come one by one, and are not shown. The screen stays as it is.
    pub fn take_keys(&self) -> io::Result<()> {
        self.set_modes(&[], |it| {
            it.local_modes -= LocalModes::ICANON | LocalModes::ECHO
        })
    }

    fn set_modes(
        &self,
        on_leaving: &'static [u8],
        change: impl FnOnce(&mut Termios),
    ) -> io::Result<()> {
        if let Some(taken) = &mut *lock(&TAKEN) {
            let mut modes = termios::tcgetattr(&self.keyboard)?;
            taken.old_modes.get_or_insert_with(|| modes.clone());
            taken.on_leaving = on_leaving;
            change(&mut modes);
            termios::tcsetattr(&self.keyboard, OptionalActions::Now, &modes)?;
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let taken = lock(&TAKEN);
        if taken.is_none() {
            return Ok(());
        }
        let _writing = lock(&WRITING);
        drop(taken);
        write_all(bytes)
    }

    pub fn area(&self) -> Rect {
        // A serial console does not know its size. The limit bounds memory.
        match termios::tcgetwinsize(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                Rect::new(0, 0, size.ws_col.min(2000), size.ws_row.min(1000))
            }
            _ => Rect::new(0, 0, 80, 24),
        }
    }

    /// Does what Ctrl-Z does outside raw mode, and returns when the job goes on.
    pub fn suspend(&self) {
        if let Some(taken) = &mut *lock(&TAKEN) {
            taken.leave();
        }
        // The group's signal may reach another thread, and stop this one too late. So this thread
        // holds one of its own, which is discarded if the job has been continued by then.
        // SAFETY: the set is initialised before use, and only this thread's mask changes.
        unsafe {
            let mut stop: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&mut stop);
            libc::sigaddset(&mut stop, libc::SIGTSTP);
            libc::pthread_sigmask(libc::SIG_BLOCK, &stop, ptr::null_mut());
            libc::raise(libc::SIGTSTP);
            let _ = kill_current_process_group(Signal::TSTP);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &stop, ptr::null_mut());
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Gives the terminal back for good, from any thread. It does nothing if no view is open.
pub fn restore() {
    let mut taken = lock(&TAKEN);
    if let Some(mut taken) = taken.take() {
        taken.leave();
        let _ = taken.waker.write(&[0]);
    }
}

impl Taken {
    fn leave(&mut self) {
        // From the background, setting the modes would stop the process.
        let modes = self.old_modes.take();
        let Some(modes) = modes.filter(|_| is_in_foreground(&self.keyboard)) else {
            return;
        };
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Ok(_writing) = WRITING.try_lock()
                && is_writable()
            {
                let _ = write_all(self.on_leaving);
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
        // Reports of the mouse that are still unread would reach the shell.
        let _ = termios::tcflush(&self.keyboard, QueueSelector::IFlush);
        let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &modes);
    }
}

/// After [`restore`]: whether the view's thread still waits for the terminal to take a picture.
pub fn is_stuck() -> bool {
    WRITING.try_lock().is_err()
}

pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    termios::tcgetpgrp(terminal).map_or(true, |group| group == getpgrp())
}

fn is_writable() -> bool {
    let (stdout, now) = (io::stdout(), Timespec::default());
    poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], Some(&now)) == Ok(1)
}

/// Without the lock and the buffer of [`io::Stdout`], which a panicking thread may hold.
fn write_all(mut bytes: &[u8]) -> io::Result<()> {
    let stdout = io::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(&stdout, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => {
                let _ = poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

//! Lines that are redrawn where they stand, so that the terminal keeps its history.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::screen::{Screen, is_in_foreground};

/// Dropping it erases the lines, and restores the terminal.
pub struct LiveText {
    screen: Screen,
    drawn_lines: usize,
}

impl LiveText {
    /// `on_quit` is called, on another thread, when the user presses `q`. Without it the keyboard
    /// is left alone.
    pub fn open(on_quit: Option<impl Fn() + Send + 'static>) -> io::Result<Self> {
        let (waker, closed) = UnixStream::pair()?;
        let screen = Screen::open(waker)?;
        if let Some(on_quit) = on_quit {
            screen.take_keys()?;
            let keyboard = screen.keyboard.try_clone()?;
            let wait = move || wait_for_q(&keyboard, &closed).map(|()| on_quit());
            thread::Builder::new().spawn(wait)?;
        }
        Ok(Self {
            screen,
            drawn_lines: 0,
        })
    }

    /// As much of the text as fits.
    pub fn replace(&mut self, text: &str) {
        let mut bytes = "\r".to_owned() + &"\x1b[A".repeat(std::mem::take(&mut self.drawn_lines));
        if !is_in_foreground(io::stdout()) {
            return;
        }
        let area = self.screen.area();
        for line in text.lines().take(usize::from(area.height) - 1) {
            bytes.extend(line.chars().take(usize::from(area.width) - 1));
            bytes += "\x1b[K\n";
            self.drawn_lines += 1;
        }
        let _ = self.screen.write((bytes + "\x1b[J").as_bytes());
    }
}

impl Drop for LiveText {
    fn drop(&mut self) {
        self.replace("");
    }
}

/// `None` if the screen is closed first.
fn wait_for_q(mut keyboard: &File, closed: &UnixStream) -> Option<()> {
    let mut keys = [0; 64];
    while !keys.contains(&b'q') {
        let mut waits = [
            PollFd::new(keyboard, PollFlags::IN),
            PollFd::new(closed, PollFlags::IN),
        ];
        let _ = poll(&mut waits, None);
        if !waits[1].revents().is_empty() {
            return None;
        }
        // In the background the keys are the shell's, and a read would stop the process.
        if !is_in_foreground(keyboard) || !matches!(keyboard.read(&mut keys), Ok(1..)) {
            thread::sleep(Duration::from_millis(100));
        }
    }
    Some(())
}

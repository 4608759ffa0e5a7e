//! The live table. It is redrawn where it stands, so the terminal keeps its history.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use kflame_capture::Runs;
use kflame_profile::text::{counted, elapsed};
use rustix::process::{Signal, getpid, kill_process};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use super::table;
use super::watch::Watch;
use crate::console;

pub struct Screen {
    interval: Duration,
    drawn_at: Instant,
    drawn_runs: HashMap<u32, Runs>,
    drawn_lines: usize,
    /// How the keyboard was set, if kflame reads it.
    keyboard: Option<Termios>,
}

impl Screen {
    /// `None` unless standard output is a terminal.
    pub fn open(interval: Duration) -> Option<Self> {
        console::can_draw(io::stdout()).then(|| Self {
            interval,
            drawn_at: Instant::now(),
            drawn_runs: HashMap::new(),
            drawn_lines: 0,
            keyboard: take_keyboard(),
        })
    }

    /// Also acts on the keys that were pressed.
    pub fn is_due(&self) -> bool {
        if self.keyboard.is_some() && console::can_draw(io::stdin()) {
            let mut keys = [0; 64];
            let is_waiting = rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|it| it > 0);
            if is_waiting
                && rustix::io::read(io::stdin(), &mut keys).is_ok()
                && keys.contains(&b'q')
            {
                let _ = kill_process(getpid(), Signal::INT);
            }
        }
        self.drawn_at.elapsed() >= self.interval
    }

    /// Shows what has run since the last time.
    pub fn draw(&mut self, watch: &Watch, so_far: Duration) {
        let time = std::mem::replace(&mut self.drawn_at, Instant::now()).elapsed();
        let mut rows = Vec::new();
        for (&id, it) in &watch.programs {
            let runs = it
                .runs
                .since(self.drawn_runs.insert(id, it.runs).unwrap_or_default());
            rows.extend((it.is_loaded || runs.count > 0).then_some((&it.program, runs)));
        }
        self.drawn_runs
            .retain(|id, _| watch.programs.contains_key(id));
        let key = if self.keyboard.is_some() {
            "q"
        } else {
            "Ctrl-C"
        };
        let heading = format!(
            "{} in the last {}; {key} gives the totals of {}",
            counted(rows.len() as u64, "program"),
            elapsed(self.interval),
            elapsed(so_far),
        );
        self.replace(&format!("{heading}\n{}", table::text(rows, time)));
    }

    fn replace(&mut self, text: &str) {
        if !console::can_draw(io::stdout()) {
            self.drawn_lines = 0;
            return;
        }
        // A serial console has no size.
        let size = termios::tcgetwinsize(io::stdout())
            .ok()
            .filter(|it| it.ws_col > 0);
        let (width, height) = size.map_or((80, 24), |it| (it.ws_col, it.ws_row));
        let mut bytes = "\r".to_owned() + &"\x1b[A".repeat(self.drawn_lines);
        self.drawn_lines = 0;
        for line in text.lines().take(usize::from(height).saturating_sub(1)) {
            bytes.extend(line.chars().take(usize::from(width) - 1));
            bytes += "\x1b[K\n";
            self.drawn_lines += 1;
        }
        let mut stdout = io::stdout().lock();
        let _ = write!(stdout, "{bytes}\x1b[J").and_then(|()| stdout.flush());
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.replace("");
        if let Some(settings) = self
            .keyboard
            .take()
            .filter(|_| console::can_draw(io::stdin()))
        {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &settings);
        }
    }
}

/// Keys then come one by one, and are not shown.
fn take_keyboard() -> Option<Termios> {
    let before = termios::tcgetattr(io::stdin())
        .ok()
        .filter(|_| console::can_draw(io::stdin()))?;
    let mut settings = before.clone();
    settings.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &settings).ok()?;
    Some(before)
}

//! Standard error: messages, and on a terminal one status line that they replace.
//!
//! A failed write is ignored, since the profile must still be saved after a hang-up.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use kflame_profile::text::cause;
use kflame_profile::text::printable;
use rustix::{process, termios};

use crate::lock;

const ERASE_LINE: &str = "\r\x1b[K";
/// Often enough to look alive, and seldom enough for a serial console.
pub const REDRAW_TIME: Duration = Duration::from_millis(100);
const BAR_COLUMNS: usize = 30;

/// Only changed while standard error is locked.
static STATUS_SHOWN: AtomicBool = AtomicBool::new(false);

/// The messages that wait for the terminal view to close.
static HELD: Mutex<Option<Held>> = Mutex::new(None);

/// The latest warnings, which a terminal view would cover when it opens.
static WARNED: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_WARNED: usize = 100;

#[derive(Default)]
struct Held {
    messages: Vec<String>,
    /// How many of them the view has been given.
    passed_on: usize,
}

/// Keeps messages off the screen until [`release`]. Returns the warnings that were printed before.
pub fn hold() -> Vec<String> {
    *lock(&HELD) = Some(Held::default());
    std::mem::take(&mut lock(&WARNED))
}

/// The messages that have been held since the last call.
pub fn newly_held() -> Vec<String> {
    lock(&HELD).as_mut().map_or_else(Vec::new, |held| {
        let first = std::mem::replace(&mut held.passed_on, held.messages.len());
        held.messages[first..].to_vec()
    })
}

pub fn release() {
    let taken = lock(&HELD).take().unwrap_or_default();
    taken.messages.iter().for_each(|it| say(it));
}

/// Whether the stream is a terminal that is ours, and that moves its cursor.
pub fn can_draw(stream: impl AsFd) -> bool {
    let in_background = termios::tcgetpgrp(&stream).is_ok_and(|group| group != process::getpgrp());
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    stream.as_fd().is_terminal() && !in_background && !is_dumb
}

/// Prints whole lines, with control characters spelt out.
pub fn say(text: &str) {
    if let Some(held) = lock(&HELD).as_mut() {
        return held.messages.push(text.into());
    }
    let mut stderr = io::stderr().lock();
    clear_status();
    let lines: String = text.lines().map(|line| printable(line) + "\n").collect();
    let _ = stderr.write_all(lines.as_bytes());
}

pub fn note(text: &str) {
    say(&format!("note: {text}"));
}

pub fn warn(text: &str) {
    let message = format!("warning: {text}");
    say(&message);
    let mut warned = lock(&WARNED);
    if warned.len() == MOST_WARNED {
        warned.remove(0);
    }
    warned.push(message);
}

/// Follows a message that nothing was found.
pub fn suggest(similar: &[String]) {
    if !similar.is_empty() {
        say(&format!("  similar names to try: {}", similar.join(", ")));
    }
}

pub fn error(error: &anyhow::Error) {
    say(&format!("error: {error:#}"));
}

/// Shows as many of `parts` as fit on one line, if standard error is a terminal that is ours.
pub fn status(parts: &[String]) {
    let is_held = lock(&HELD).is_some();
    let mut stderr = io::stderr().lock();
    if is_held || !can_draw(&stderr) {
        return;
    }
    // A serial console has no size.
    let columns = match termios::tcgetwinsize(&stderr) {
        Ok(size) if size.ws_col > 0 => usize::from(size.ws_col),
        _ => 80,
    };
    // Leave room for the `^C` that the terminal echoes, or the line would wrap and stay.
    let line = fit(parts, columns.saturating_sub(3));
    let _ = stderr.write_all(format!("{ERASE_LINE}{line}").as_bytes());
    STATUS_SHOWN.store(true, Ordering::Relaxed);
}

pub fn clear_status() {
    let mut stderr = io::stderr().lock();
    if STATUS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = stderr.write_all(ERASE_LINE.as_bytes());
    }
}

/// Shows what the libraries have to tell the user.
pub fn take_log() {
    struct Log;

    impl log::Log for Log {
        fn enabled(&self, metadata: &log::Metadata) -> bool {
            metadata.target().starts_with("kflame")
        }

        fn log(&self, record: &log::Record) {
            match record.level() {
                _ if !self.enabled(record.metadata()) => {}
                log::Level::Warn => warn(&record.args().to_string()),
                _ => say(&record.args().to_string()),
            }
        }

        fn flush(&self) {}
    }

    let _ = log::set_logger(&Log);
    log::set_max_level(log::LevelFilter::Info);
}

/// Draws the share of a trace that has been decoded, if standard error is a terminal.
pub fn progress_bar() -> impl FnMut(f64) {
    let mut drawn = Instant::now();
    move |done| {
        if drawn.elapsed() >= REDRAW_TIME {
            drawn = Instant::now();
            let done = done.clamp(0.0, 1.0);
            let bar = "#".repeat((done * BAR_COLUMNS as f64) as usize);
            let percent = (done * 100.0) as u32;
            status(&[format!("decoding [{bar:-<BAR_COLUMNS$}] {percent}%")]);
        }
    }
}

fn fit(mut parts: &[String], width: usize) -> String {
    loop {
        let line = parts.join(", ");
        if line.chars().count() <= width || parts.len() <= 1 {
            return line.chars().take(width).collect();
        }
        parts = &parts[..parts.len() - 1];
    }
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn a_narrow_terminal_drops_the_last_parts() {
        let parts = ["2.0 s", "15 hits", "3 stacks"].map(String::from);
        assert_eq!(fit(&parts, 24), "2.0 s, 15 hits, 3 stacks");
        assert_eq!(fit(&parts, 23), "2.0 s, 15 hits");
        assert_eq!(fit(&parts, 3), "2.0");
    }
}

//! Following a running guest: relaying its output, and judging how it ended.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{console, qemu};
use crate::process::Tethered;

const POLL: Duration = Duration::from_millis(20);
/// How long a kernel in trouble gets to finish its report.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// Returns the exit status of the guest's command.
pub fn until_done(
    mut qemu: Tethered,
    run: &Path,
    timeout: Option<Duration>,
    log: Option<&Path>,
) -> Result<u8> {
    let (mut out, mut err): (Box<dyn Write>, Box<dyn Write>) =
        match log.map(File::create).transpose()? {
            Some(log) => (Box::new(log.try_clone()?), Box::new(log)),
            None => (Box::new(io::stdout()), Box::new(io::stderr())),
        };
    let [stdout, stderr, status] = qemu::PORTS.map(|port| run.join(port));
    let (mut stdout, mut stderr) = (File::open(stdout)?, File::open(stderr)?);
    let mut console_file = File::open(run.join(qemu::CONSOLE))?;
    let mut console = Vec::new();
    let mut troubled_since = None;
    let started = Instant::now();

    let timed_out = loop {
        // Asked first, so that the last round relays everything.
        let ended = qemu.ended()?.is_some();
        relay(&mut stdout, &mut out)?;
        relay(&mut stderr, &mut err)?;
        if console_file.read_to_end(&mut console)? > 0 && troubled_since.is_none() {
            // Half a line can look like trouble.
            let text = String::from_utf8_lossy(&console);
            let lines = text.rsplit_once('\n').unwrap_or_default().0;
            troubled_since = console::trouble(lines).map(|_| Instant::now());
        }
        if INTERRUPT.load(Ordering::Relaxed) != 0 {
            bail!("interrupted");
        }
        if ended || troubled_since.is_some_and(|since| since.elapsed() > LAST_WORDS) {
            break None;
        }
        if timeout.is_some_and(|timeout| started.elapsed() > timeout) {
            break timeout;
        }
        thread::sleep(POLL);
    };
    // Read first: QEMU would add that it was told to stop.
    let log = fs::read_to_string(run.join(qemu::LOG))?;
    let ending = qemu.ended()?.map(|status| format!(" (QEMU's {status})"));
    drop(qemu);

    let console = String::from_utf8_lossy(&console);
    let failure = if let Some(line) = console::trouble(&console) {
        format!("the guest's kernel reported: {}", printable(line))
    } else if let Some(timeout) = timed_out {
        format!("the guest was still running after {} s", timeout.as_secs())
    } else if let Ok(status) = fs::read_to_string(status)?.trim().parse() {
        return Ok(status);
    } else {
        format!(
            "the guest stopped before its command ended{}",
            ending.unwrap_or_default()
        )
    };
    for (title, text) in [
        ("the guest's console", &*console),
        ("QEMU's messages", &log),
    ] {
        if !text.is_empty() {
            eprintln!("\n--- {title} ---\n{}", printable(text));
        }
    }
    bail!(failure)
}

fn relay(from: &mut File, mut to: impl Write) -> io::Result<()> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes)?;
    to.write_all(&bytes)?;
    to.flush()
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "")
}

static INTERRUPT: AtomicI32 = AtomicI32::new(0);
const INTERRUPTS: [libc::c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// Holds back Ctrl-C and its like until it is dropped, so that a run can remove its files.
pub struct DeferInterrupts([libc::sighandler_t; 3]);

impl DeferInterrupts {
    pub fn new() -> Self {
        extern "C" fn note(signal: libc::c_int) {
            INTERRUPT.store(signal, Ordering::Relaxed);
        }
        let note = note as *const () as libc::sighandler_t;
        // SAFETY: the handler only stores to an atomic.
        Self(INTERRUPTS.map(|signal| unsafe { libc::signal(signal, note) }))
    }
}

impl Drop for DeferInterrupts {
    fn drop(&mut self) {
        for (signal, handler) in INTERRUPTS.into_iter().zip(self.0) {
            // SAFETY: this puts back what `signal` returned.
            unsafe { libc::signal(signal, handler) };
        }
        if let signal @ 1.. = INTERRUPT.load(Ordering::Relaxed) {
            // SAFETY: raise takes no pointers.
            unsafe { libc::raise(signal) };
        }
    }
}

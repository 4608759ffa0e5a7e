//! `cargo xtask bench redraw`: the time from a key or a new profile to the last byte of the picture,
//! on a pseudo-terminal, for profiles of a million nodes.

mod workload;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use kflame_profile::Orientation;
use kflame_views::terminal::{Options, Terminal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use self::workload::Workload;

const ROUNDS: usize = 9;
const LIMIT: Duration = Duration::from_millis(50);

type Keys = &'static [&'static str];

/// What is timed, the keys before it, its keys (none for a new profile), and the keys after it.
const CASES: [(&str, Keys, Keys, Keys); 6] = [
    ("move", &["G"], &["l", "h"], &[]),
    ("zoom", &[], &["\r", "\x7f"], &["g"]),
    ("update", &[], &[], &[]),
    ("in search", &["/n_1.*7$\r"], &[], &["/\r"]),
    ("in table", &["t"], &[], &["t"]),
    ("after reset", &["r"], &[], &[]),
];

struct Pty(File);

impl Pty {
    /// It becomes this process's controlling terminal and standard output.
    fn open() -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        pty::unlockpt(&master)?;
        let size = Winsize {
            ws_col: 200,
            ws_row: 60,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&master, size)?;
        rustix::process::setsid()?;
        let slave = pty::ioctl_tiocgptpeer(&master, OpenptFlags::RDWR)?;
        rustix::process::ioctl_tiocsctty(&slave)?;
        rustix::stdio::dup2_stdout(&slave)?;
        Ok(Self(master.into()))
    }

    fn press(&self, keys: &str) {
        (&self.0).write_all(keys.as_bytes()).unwrap();
        self.read_picture();
    }

    /// Each picture ends by resetting the attributes.
    fn read_picture(&self) {
        let (mut picture, mut chunk) = (Vec::new(), [0; 8192]);
        while !picture.ends_with(b"\x1b[0m") {
            let count = (&self.0).read(&mut chunk).unwrap();
            picture.extend(&chunk[..count]);
        }
    }
}

/// The time of the first picture, and the median of each case.
fn measure(pty: &Pty, mut workload: Workload) -> io::Result<(Duration, Vec<Duration>)> {
    let options = Options {
        live: true,
        save: Box::new(|_, _| Ok(())),
        sources: Default::default(),
        on_close: Box::new(|| std::process::exit(1)),
    };
    let (first, start) = (workload.next(), Instant::now());
    let view = Terminal::open(first, options)?;
    pty.read_picture();
    let opening = start.elapsed();
    let medians = CASES.map(|(_, before, keys, after)| {
        before.iter().for_each(|keys| pty.press(keys));
        let mut times: [Duration; ROUNDS] = std::array::from_fn(|round| {
            let (profile, start) = (keys.is_empty().then(|| workload.next()), Instant::now());
            match profile {
                Some(profile) => {
                    view.publish(profile);
                    pty.read_picture();
                }
                None => pty.press(keys[round % keys.len()]),
            }
            start.elapsed()
        });
        after.iter().for_each(|keys| pty.press(keys));
        times.sort();
        times[ROUNDS / 2]
    });
    Ok((opening, medians.into()))
}

fn main() -> io::Result<ExitCode> {
    // The leader of a process group cannot take another terminal, and a child is never one.
    if std::env::args().len() == 1 {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg("measure").env_remove("NO_COLOR");
        child.envs([
            ("COLORTERM", "truecolor"),
            ("LC_ALL", "C.UTF-8"),
            ("TERM", "xterm"),
        ]);
        return Ok(u8::from(!child.status()?.success()).into());
    }
    let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Closing it would hang this process up.
    let pty = Box::leak(Box::new(Pty::open()?));
    let names = CASES.map(|case| case.0).join(" | ");
    writeln!(
        out,
        "Milliseconds to redraw a million nodes at 200x60, median of {ROUNDS}\n"
    )?;
    writeln!(
        out,
        "| shape | first picture | {names} |\n|{}",
        "---|".repeat(CASES.len() + 2)
    )?;
    let mut slowest = Duration::ZERO;
    for (shape, depth) in [("wide", 2), ("deep", 125)] {
        for orientation in [Orientation::Callees, Orientation::Callers] {
            let (opening, medians) = measure(pty, Workload::new(depth, orientation))?;
            write!(
                out,
                "| {shape}, {} |",
                format!("{orientation:?}").to_lowercase()
            )?;
            for time in [opening].iter().chain(&medians) {
                write!(out, " {:.1} |", time.as_secs_f64() * 1e3)?;
            }
            writeln!(out)?;
            slowest = medians.into_iter().fold(slowest, Duration::max);
        }
    }
    if slowest > LIMIT {
        eprintln!("error: a redraw took {slowest:.1?}, and the limit is {LIMIT:?}");
    }
    Ok(u8::from(slowest > LIMIT).into())
}

//! The workloads of the hit-cost benchmark.
//!
//! For each line on standard input it warms up, times BATCHES batches of ROUNDS rounds, and prints
//! the rounds done, then a round's nanoseconds in the fastest batch and in all of them.

use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use kflame_guest_tests::{driver, load};

const WARM_UP_BURSTS: u32 = 10;
/// Lets a tracer's own threads learn the stacks, even on a single CPU.
const WARM_UP_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
enum Load {
    /// A round is one UDP packet to itself, over loopback.
    Udp,
    /// The same on two CPUs at once
    UdpPair,
    /// Files, fork and exec, and loopback traffic
    Mixed,
    /// A round calls the test driver's leaf, by a stack that its batch has not had.
    Spread,
    /// One of the test driver's commands, with its argument
    Driver(&'static str, u32),
}

impl Load {
    fn named(name: &str) -> Option<Self> {
        match name {
            "udp" => Some(Self::Udp),
            "udp-pair" => Some(Self::UdpPair),
            "mixed" => Some(Self::Mixed),
            "spread" => Some(Self::Spread),
            "request" => Some(Self::Driver("request", 0)),
            "allocate" => Some(Self::Driver("allocate", 100)),
            _ => None,
        }
    }

    fn warm_up_rounds(self) -> u32 {
        match self {
            Self::Udp | Self::UdpPair | Self::Driver(..) => 200,
            Self::Mixed => 4,
            Self::Spread => 20,
        }
    }

    /// Every tracer has more to do for a new stack later on, kflame in a thread and bpftrace at its
    /// end. The thread's own time leaves that out for both.
    fn clock(self) -> Duration {
        let clock = match self {
            Self::Spread => libc::CLOCK_THREAD_CPUTIME_ID,
            _ => libc::CLOCK_MONOTONIC,
        };
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `time` is live, and both clocks always exist.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// The time of each batch. All the threads that share `together` start each batch at once.
    fn run(self, batches: u32, rounds: u32, together: &Barrier) -> io::Result<Vec<Duration>> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.connect(socket.local_addr()?)?;
        // A program among the host's files would make each round wait for the host.
        let folder = tempfile::tempdir()?;
        let program = folder.path().join("true");
        if let Self::Mixed = self {
            fs::copy("/bin/busybox", &program)?;
        }
        let work = |rounds, driver_command| match self {
            Self::Udp | Self::UdpPair => exchange(&socket, rounds),
            Self::Mixed => (0..rounds).try_for_each(|_| load::mixed_round(&program)),
            Self::Driver(command, argument) => {
                fs::write(driver::DEVICE, format!("{command} {rounds} {argument}"))
            }
            Self::Spread => fs::write(
                driver::DEVICE,
                format!("{driver_command} {rounds} {rounds}"),
            ),
        };
        for _ in 0..WARM_UP_BURSTS {
            work(self.warm_up_rounds(), "respread")?;
            thread::sleep(WARM_UP_PAUSE);
        }
        let timed = |_| {
            together.wait();
            let started = self.clock();
            work(rounds, "spread").map(|()| self.clock() - started)
        };
        (0..batches).map(timed).collect()
    }
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let parsed = || -> Option<(Load, NonZeroU32, NonZeroU32)> {
        let [load, batches, rounds] = &args[..] else {
            return None;
        };
        Some((
            Load::named(load)?,
            batches.parse().ok()?,
            rounds.parse().ok()?,
        ))
    };
    let Some((load, batches, rounds)) = parsed() else {
        eprintln!(
            "usage: kflame-bench-load udp|udp-pair|mixed|spread|request|allocate BATCHES ROUNDS"
        );
        return ExitCode::from(2);
    };
    if let Err(error) = serve(load, batches.get(), rounds.get()) {
        fail(&error);
    }
    ExitCode::SUCCESS
}

fn fail(error: &io::Error) -> ! {
    eprintln!("error: the benchmark's workload failed: {error}");
    std::process::exit(1)
}

fn serve(load: Load, batches: u32, rounds: u32) -> io::Result<()> {
    if let Load::Spread | Load::Driver(..) = load {
        driver::Driver::load();
    }
    for request in io::stdin().lines() {
        request?;
        let (threads, times) = match load {
            Load::UdpPair => (2, on_two_cpus(load, batches, rounds)),
            _ => (1, load.run(batches, rounds, &Barrier::new(1))?),
        };
        let fastest = times.iter().min().copied().unwrap_or_default();
        let timed = u64::from(batches) * u64::from(rounds);
        writeln!(
            io::stdout(),
            "{} {} {}",
            threads * (timed + u64::from(WARM_UP_BURSTS * load.warm_up_rounds())),
            fastest.as_nanos() as f64 / f64::from(rounds),
            times.iter().sum::<Duration>().as_nanos() as f64 / timed as f64
        )?;
    }
    Ok(())
}

/// A batch takes as long as it does on the slower CPU.
fn on_two_cpus(load: Load, batches: u32, rounds: u32) -> Vec<Duration> {
    let together = &Barrier::new(2);
    let [one, other] = thread::scope(|scope| {
        let threads = [0, 1].map(|cpu| {
            scope.spawn(move || {
                let times = load::pin_to(cpu).and_then(|()| load.run(batches, rounds, together));
                // The other thread would wait for this one for ever.
                times.unwrap_or_else(|error| fail(&error))
            })
        });
        threads.map(|thread| thread.join().expect("a thread panicked"))
    });
    one.into_iter().zip(other).map(|(a, b)| a.max(b)).collect()
}

fn exchange(socket: &UdpSocket, packets: u32) -> io::Result<()> {
    let mut payload = [0; 32];
    for _ in 0..packets {
        socket.send(&payload)?;
        socket.recv(&mut payload)?;
    }
    Ok(())
}

//! The workload of the hit-cost benchmark: UDP packets to itself, over loopback.
//!
//! For each line on standard input it warms up, times BATCHES batches of PACKETS packets, and
//! prints the packets sent, then a packet's nanoseconds in the fastest batch and in all of them.

use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

const WARM_UP_BURSTS: u32 = 10;
const WARM_UP_PACKETS: u32 = 200;
/// Lets a tracer's own threads learn the stacks, even on a single CPU.
const WARM_UP_PAUSE: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let numbers: Result<Vec<NonZeroU32>, _> = std::env::args().skip(1).map(|a| a.parse()).collect();
    let Ok(&[batches, packets]) = numbers.as_deref() else {
        eprintln!("usage: kflame-bench-load BATCHES PACKETS");
        return ExitCode::from(2);
    };
    match serve(batches.get(), packets.get()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: cannot send packets over loopback: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(batches: u32, packets: u32) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(socket.local_addr()?)?;
    for request in io::stdin().lines() {
        request?;
        for _ in 0..WARM_UP_BURSTS {
            exchange(&socket, WARM_UP_PACKETS)?;
            thread::sleep(WARM_UP_PAUSE);
        }
        let (mut fastest, mut total) = (Duration::MAX, Duration::ZERO);
        for _ in 0..batches {
            let time = exchange(&socket, packets)?;
            fastest = fastest.min(time);
            total += time;
        }
        let timed = u64::from(batches) * u64::from(packets);
        writeln!(
            io::stdout(),
            "{} {} {}",
            timed + u64::from(WARM_UP_BURSTS * WARM_UP_PACKETS),
            fastest.as_nanos() as f64 / f64::from(packets),
            total.as_nanos() as f64 / timed as f64
        )?;
    }
    Ok(())
}

fn exchange(socket: &UdpSocket, packets: u32) -> io::Result<Duration> {
    let mut payload = [0; 32];
    let started = Instant::now();
    for _ in 0..packets {
        socket.send(&payload)?;
        socket.recv(&mut payload)?;
    }
    Ok(started.elapsed())
}

//! The time and memory that a command takes.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const RUNS: usize = 3;

pub struct Cost {
    pub seconds: f64,
    /// On all cores together.
    pub cpu_seconds: f64,
    pub peak_kib: i64,
}

pub fn fastest(command: &mut Command) -> Result<Cost> {
    let costs: Result<Vec<Cost>> = (0..RUNS).map(|_| measure(command)).collect();
    let best = costs?
        .into_iter()
        .min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    best.context("nothing ran")
}

fn measure(command: &mut Command) -> Result<Cost> {
    let started = Instant::now();
    let pid = command.stderr(Stdio::null()).spawn()?.id() as libc::pid_t;
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and both pointers outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, 0, &mut usage), usage)
    };
    ensure!(waited == pid && status == 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Cost {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_kib: usage.ru_maxrss,
    })
}

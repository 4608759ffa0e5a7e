//! The time and memory that a command takes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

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
    let pid = command.stderr(Stdio::null()).spawn()?.id();
    let usage = wait(pid).with_context(|| format!("{command:?} failed"))?;
    Ok(Cost {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: cpu_time_of(&usage).as_secs_f64(),
        peak_kib: usage.ru_maxrss,
    })
}

/// Reaps a child, which must succeed.
pub fn wait(pid: u32) -> Result<libc::rusage> {
    let (pid, mut status) = (pid as libc::pid_t, 0);
    // SAFETY: zeros are a valid `rusage`, and both pointers outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, 0, &mut usage), usage)
    };
    ensure!(waited == pid && status == 0, "wait status {status:#x}");
    Ok(usage)
}

pub fn cpu_time_of(usage: &libc::rusage) -> Duration {
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

/// Of all the threads of a running process.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: both pointers outlive the calls.
    let was_read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(was_read, "cannot read the CPU time of process {pid}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

//! The time and memory that a command takes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const RUNS: usize = 3;

/// Prints a row for the fastest of a few runs, and returns its seconds.
pub fn print_fastest(name: &str, command: &mut Command) -> Result<f64> {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        let pid = command.stderr(Stdio::null()).spawn()?.id();
        let usage = wait(pid).with_context(|| format!("{command:?} failed"))?;
        runs.push((started.elapsed(), usage));
    }
    let (time, usage) = runs.iter().min_by_key(|it| it.0).context("nothing ran")?;
    let (seconds, mib) = (time.as_secs_f64(), usage.ru_maxrss / 1024);
    let cores = cpu_time_of(usage).div_duration_f64(*time);
    println!("  {name:<24} {seconds:>7.3} s {mib:>5} MiB at most {cores:>5.2} cores");
    Ok(seconds)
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

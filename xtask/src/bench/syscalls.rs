//! What `kflame syscalls` and strace add to each system call, in guest instructions.
//!
//! A figure is the CPU time of the tracer and the workload together, so formatting is in it. A run
//! with no calls is taken off, which leaves out starting and stopping.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, mem};

use anyhow::{Result, ensure};

use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::packages::{self, Need};
use crate::process::Run;

const CALLS: u64 = 100_000;
const WORKLOADS: [&str; 2] = ["bytes", "files"];
const SUMMARY: &str = "/tmp/syscalls-summary.json";
const STRACE: &str = "strace -f -o /dev/null";
const KFLAME: [&str; 3] = [
    "kflame syscalls",
    "kflame syscalls --json",
    "kflame syscalls --counts",
];

pub fn run(places: &[String], programs: &[PathBuf]) -> Result<()> {
    packages::require(&[packages::BOOT, &[Need::program("strace", "strace")]])?;
    let xtask = env::current_exe()?;
    let name = xtask.file_name().unwrap_or_default().to_string_lossy();
    let programs = [programs, std::slice::from_ref(&xtask)].concat();
    for place in places {
        let kernel = Kernel::get(place)?;
        let mut guest = Guest::new(&kernel, &programs);
        guest.icount = true;
        guest.timeout = Some(Duration::from_secs(15 * 60));
        let status = guest.run(&[&*name, "measure-syscalls"])?;
        ensure!(status == 0, "the measurement failed on {place}");
    }
    Ok(())
}

/// Runs in the guest, and prints the table.
pub fn measure() -> Result<()> {
    let release = super::peer::running_release();
    println!("syscalls on {release}: instructions for each call");
    for workload in WORKLOADS {
        let alone = cost_of_a_call("", workload)?;
        let strace = cost_of_a_call(STRACE, workload)? - alone;
        println!(
            "\n{:<26}{:>8}{:>10}{:>11}",
            format!("{workload}: {alone:.0} alone"),
            "added",
            "slowdown",
            "of strace"
        );
        let row = |tracer: &str, added: f64| {
            let (slowdown, share) = (1.0 + added / alone, added / strace);
            println!("{tracer:<26}{added:>8.0}{slowdown:>9.1}x{share:>11.3}");
        };
        row(STRACE, strace);
        for tracer in KFLAME {
            let added =
                cost_of_a_call(&format!("{tracer} --summary {SUMMARY} --"), workload)? - alone;
            let stats: serde_json::Value = serde_json::from_slice(&fs::read(SUMMARY)?)?;
            let complete = stats["lost"] == 0 && stats["counted"].as_u64() >= Some(CALLS);
            ensure!(
                complete,
                "`{tracer}` did not see all {CALLS} calls: {stats}"
            );
            row(tracer, added);
        }
    }
    Ok(())
}

fn cost_of_a_call(tracer: &str, workload: &str) -> Result<f64> {
    let cost = |calls: u64| {
        let line = format!("{tracer} kflame-syscall-load {workload} {calls}");
        let words: Vec<&str> = line.split_whitespace().collect();
        let before = children_cpu_ns();
        Command::new(words[0])
            .args(&words[1..])
            .stdout(Stdio::null())
            .read()?;
        anyhow::Ok(children_cpu_ns() - before)
    };
    // The first run also brings the programs into the guest's cache.
    cost(0)?;
    let idle = cost(0)?;
    Ok((cost(CALLS)? - idle) / CALLS as f64)
}

fn children_cpu_ns() -> f64 {
    // SAFETY: rusage is plain integers, and getrusage fills the one that it is given.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    super::usage::cpu_time_of(&usage).as_nanos() as f64
}

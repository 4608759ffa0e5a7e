//! One run of the workload under a tracer that counts stacks.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::workload::{Timing, Workload};
use crate::bench::gate;

const KPROBE_EVENTS: &str = "/sys/kernel/tracing/kprobe_events";

/// A tracer's own account of a run.
#[derive(Default)]
pub struct Stats {
    pub counted: u64,
    pub lost: u64,
    pub remembered: u64,
    pub backend: String,
}

/// Runs the workload under `kflame callers ARGS`.
pub fn kflame(programs: &Path, args: &[&str], workload: &mut Workload) -> Result<(Timing, Stats)> {
    let args = [&["callers", "-o", "stacks.folded"], args].concat();
    let traced = gate::kflame(programs, &args, || workload.run())?;
    Ok((traced.work, kflame_stats(&traced.result)?))
}

/// Runs the workload under a bpftrace program that counts stacks.
pub fn bpftrace(program: &str, workload: &mut Workload) -> Result<(Timing, Stats)> {
    let traced = gate::bpftrace(program, || workload.run())?;
    Ok((traced.work, bpftrace_stats(&traced.result)))
}

/// Runs the workload under `perf record -g`. Like the others, it takes no user stack.
pub fn perf(event: &str, depth: u8, workload: &mut Workload) -> Result<(Timing, Stats)> {
    let (event, pid) = (format!("{event}/max-stack={depth}/"), workload.pid());
    let args = [
        "-g",
        "--kernel-callchains",
        "-e",
        &event,
        "-p",
        &pid.to_string(),
    ];
    let traced = gate::perf_record(&args, || workload.run())?;
    // The first such line is `SAMPLE events: COUNT (SHARE)`.
    let mut words = traced.result.split_whitespace();
    let count = words.find(|&it| it == "SAMPLE").and_then(|_| words.nth(1));
    let stats = Stats {
        counted: count.context("perf recorded no sample")?.parse()?,
        ..Stats::default()
    };
    Ok((traced.work, stats))
}

/// Only for guests.
pub fn perf_by_kprobe(
    function: &str,
    depth: u8,
    workload: &mut Workload,
) -> Result<(Timing, Stats)> {
    let define = |line: &str| {
        let mut events = File::options().append(true).open(KPROBE_EVENTS)?;
        events.write_all(line.as_bytes())
    };
    define(&format!("p:bench/hit {function}\n")).context("cannot define perf's kprobe")?;
    let result = perf("bench:hit", depth, workload);
    define("-:bench/hit\n").context("cannot remove perf's kprobe")?;
    result
}

fn kflame_stats(summary: &Value) -> Result<Stats> {
    let number = |name: &str| {
        summary[name]
            .as_u64()
            .with_context(|| format!("kflame's summary has no `{name}`"))
    };
    let (counted, lost) = (number("counted")?, number("lost")?);
    ensure!(
        number("hits")? == counted + lost,
        "the summary does not balance: {summary}"
    );
    Ok(Stats {
        counted,
        lost,
        remembered: number("remembered")?,
        backend: summary["backend"].as_str().unwrap_or_default().to_owned(),
    })
}

/// A stack ends with the line `]: COUNT`. Hits whose unwinding failed, `@[]: COUNT`, are lost.
fn bpftrace_stats(output: &str) -> Stats {
    let sum = |prefix: &str| {
        let count = |line: &str| line.strip_prefix(prefix)?.parse::<u64>().ok();
        output.lines().filter_map(count).sum()
    };
    Stats {
        counted: sum("]: "),
        lost: sum("@[]: "),
        ..Stats::default()
    }
}

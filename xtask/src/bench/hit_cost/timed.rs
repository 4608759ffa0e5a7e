//! What it costs to time a call from entry to exit.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::table;
use super::workload::{Timing, Workload};
use crate::bench::{gate, peer};

const FUNCTION: &str = "loopback_xmit";
/// With this, little runs but the kernel's two hooks, which is the least that a skipped call costs.
const REJECT_ALL: &[&str] = &["--where", "skb == 0"];
/// The first is kflame as it comes, which the target is for.
const OPTIONS: [&[&str]; 6] = [
    &[],
    &["--backend", "fentry"],
    &["--counters", "page-faults"],
    &["-o", "stacks.folded"],
    &["--every", "100"],
    REJECT_ALL,
];
/// The most that kflame may cost, as a share of bpftrace by kprobes. Its fentry loses calls when preempted.
const TARGET: f64 = 0.75;

pub fn measure(programs: &Path, workload: &mut Workload) -> Result<()> {
    let baseline = workload.run()?;
    let added = |timing: &Timing| timing.fastest() - baseline.fastest();
    let mut rows = Vec::new();
    let peer_hooks = [("kprobe", "kretprobe"), peer::fentry_and_fexit()];
    for (entry, exit) in peer_hooks {
        let name = format!("bpftrace {entry} and {exit}");
        eprintln!("measuring {name}");
        rows.push((name, bpftrace(entry, exit, workload)));
    }
    let peer = rows[0].1.as_ref().ok().map(added);
    for options in OPTIONS {
        let name = format!("kflame cost {}", options.join(" "));
        eprintln!("measuring {name}");
        rows.push((name, kflame(programs, options, workload)));
    }

    let mut out = io::stdout().lock();
    let title = format!("Guest instructions added to each call of {FUNCTION}");
    table::print_heading(&mut out, &title, &baseline)?;
    writeln!(
        out,
        "{:<38} {:>8} {:>8} {:>6}  target",
        "", "fastest", "mean", "ratio"
    )?;
    for (index, (name, timing)) in rows.iter().enumerate() {
        let timing = match timing {
            Ok(timing) => timing,
            Err(error) => {
                writeln!(out, "{name:<38} failed: {error:#}")?;
                continue;
            }
        };
        let (fastest, mean) = (added(timing), timing.mean() - baseline.mean());
        let ratio = peer.map(|peer| fastest / peer);
        let verdict = match ratio.filter(|_| index == peer_hooks.len()) {
            Some(..=TARGET) => "met",
            Some(_) => "MISSED",
            None => "",
        };
        let ratio = ratio.map_or("-".into(), |ratio| format!("{ratio:.3}"));
        writeln!(
            out,
            "{name:<38} {fastest:>8.0} {mean:>8.0} {ratio:>6}  {verdict}"
        )?;
    }
    writeln!(
        out,
        "\nratio: `fastest` over that of bpftrace by kprobes (target: {TARGET} or less)\n\
         The figure for --every 100 is that of 99 skipped calls and a measured one, over 100.\n\
         --where rejects every call, which leaves the cost of the two hooks.\n"
    )?;
    peer.context("bpftrace failed by kprobes, so there is nothing to compare with")?;
    for (name, timing) in &rows[peer_hooks.len()..] {
        ensure!(timing.is_ok(), "`{}` failed", name.trim_end());
    }
    Ok(())
}

fn kflame(programs: &Path, options: &[&str], workload: &mut Workload) -> Result<Timing> {
    let args = [&["cost", FUNCTION], options].concat();
    let traced = gate::kflame(programs, &args, || workload.run())?;
    let (stats, sent) = (&traced.result, traced.work.sent);
    let [counted, skipped] = ["counted", "skipped"].map(|name| stats[name].as_u64().unwrap_or(0));
    let is_right = match options {
        REJECT_ALL => counted + skipped == 0,
        _ => counted > 0 && counted + skipped == sent,
    };
    ensure!(is_right, "its stats do not fit {sent} calls: {stats}");
    Ok(traced.work)
}

fn bpftrace(entry: &str, exit: &str, workload: &mut Workload) -> Result<Timing> {
    let program = format!(
        "{entry}:{FUNCTION} {{ @start[tid] = nsecs; }} \
         {exit}:{FUNCTION} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }}"
    );
    let traced = gate::bpftrace(&program, || workload.run())?;
    // A bucket is printed as `[1K, 2K)   COUNT |@@@   |`.
    let count = |line: &str| {
        let (bucket, _) = line.split_once('|')?;
        bucket.split_whitespace().last()?.parse::<u64>().ok()
    };
    let counted: u64 = traced.result.lines().filter_map(count).sum();
    let sent = traced.work.sent;
    ensure!(counted == sent, "it timed {counted} calls of {sent}");
    Ok(traced.work)
}

//! What it costs to time a call from entry to exit.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::table;
use super::workload::{Timing, Workload};
use crate::bench::{gate, peer};

const FUNCTION: &str = "loopback_xmit";
/// With this, little runs but the kernel's two hooks, which is the least that a skipped call costs.
const REJECT_ALL: &[&str] = &["--where", "skb == 0"];
/// The first is kflame as it comes.
const OPTIONS: [&[&str]; 6] = [
    &[],
    &["--backend", "fentry"],
    &["--counters", "page-faults"],
    &["-o", "stacks.folded"],
    &["--every", "100"],
    REJECT_ALL,
];

pub fn measure(programs: &Path, workload: &mut Workload) -> Result<()> {
    let baseline = workload.run()?;
    let mut rows = Vec::new();
    let peer_hooks = [("kprobe", "kretprobe"), peer::fentry_and_fexit()];
    for (entry, exit) in peer_hooks {
        let name = format!("bpftrace {entry} and {exit}");
        eprintln!("measuring {name}");
        rows.push((name, bpftrace(entry, exit, workload)));
    }
    // The peer is bpftrace by kprobes, since its fentry loses calls when preempted.
    let peer = rows[0].1.as_ref().ok().map(|it| it.added_to(&baseline).0);
    for options in OPTIONS {
        let name = format!("kflame cost {}", options.join(" "));
        eprintln!("measuring {name}");
        rows.push((name, kflame(programs, options, workload)));
    }

    let title = format!("Guest instructions added to each call of {FUNCTION}");
    table::print_heading(&title, &baseline)?;
    for (name, timing) in &rows {
        match timing.as_ref().map(|it| it.added_to(&baseline)) {
            Ok(added) => println!("{name:<42} {}", table::figures(added, added.0, peer)),
            Err(error) => table::print_failure(name, &format!("{error:#}")),
        }
    }
    println!(
        "\nratio: `fastest` over that of bpftrace by kprobes\n\
         The figure for --every 100 is that of 99 skipped calls and a measured one, over 100.\n\
         --where rejects every call, which leaves the cost of the two hooks.\n"
    );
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

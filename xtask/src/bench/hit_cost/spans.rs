//! What it costs to follow a request, or an allocation, from its beginning to its end.

use std::path::Path;

use anyhow::{Result, ensure};

use super::table;
use super::workload::{Plan, Workload};
use crate::bench::gate;

struct Case {
    load: &'static str,
    what: &'static str,
    kflame: &'static [&'static str],
    /// It keeps the stack of each one that is open, as kflame does, and prints their number.
    bpftrace: &'static str,
}

const CASES: [Case; 2] = [
    Case {
        load: "request",
        what: "span",
        kflame: &[
            "span",
            "kft_submit",
            "kft_finish",
            "--key",
            "tag",
            "--end-key",
            "done",
        ],
        bpftrace: "kprobe:kft_submit { @start[arg0] = nsecs; @stack[arg0] = kstack(32); } \
                   kprobe:kft_finish /@start[arg0]/ { $ns = nsecs - @start[arg0]; \
                   @wall[@stack[arg0]] = sum($ns); @ns = hist($ns); @ended = count(); \
                   delete(@start[arg0]); delete(@stack[arg0]); }",
    },
    Case {
        load: "allocate",
        what: "allocation with its free",
        kflame: &["leaks"],
        bpftrace: "tracepoint:kmem:kmalloc { @bytes[args->ptr] = args->bytes_alloc; @stack[args->ptr] = kstack(32); } \
                   tracepoint:kmem:kfree /@bytes[args->ptr]/ { @ended = count(); \
                   delete(@bytes[args->ptr]); delete(@stack[args->ptr]); }",
    },
];

pub fn measure(programs: &Path) -> Result<()> {
    for case in CASES {
        let plan = Plan {
            load: case.load,
            batches: 20,
            rounds: 500,
        };
        let mut workload = Workload::start(programs, plan)?;
        let baseline = workload.run()?;

        let peer = gate::bpftrace(case.bpftrace, || workload.run())?;
        let ended = peer
            .result
            .lines()
            .find_map(|it| it.strip_prefix("@ended: ")?.parse().ok());
        ensure!(
            ended >= Some(peer.work.sent),
            "bpftrace saw {ended:?} of {} end",
            peer.work.sent
        );
        let args = [case.kflame, &["-o", "stacks.folded"]].concat();
        let own = gate::kflame(programs, &args, || workload.run())?;
        ensure!(
            own.result["counted"].as_u64() >= Some(own.work.sent),
            "kflame's stats do not fit: {}",
            own.result
        );

        table::print_heading(
            &format!("Guest instructions added to each {}", case.what),
            &baseline,
        )?;
        let peer = peer.work.added_to(&baseline);
        for (name, added) in [("bpftrace", peer), ("kflame", own.work.added_to(&baseline))] {
            println!(
                "{name:<42} {}",
                table::figures(added, added.0, Some(peer.0))
            );
        }
        println!();
    }
    Ok(())
}

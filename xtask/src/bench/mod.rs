//! `cargo xtask bench`: one module for each benchmark.

pub mod attach;
mod branch_trace;
mod gate;
pub mod hit_cost;
mod measurer;
mod peer;
mod perf_data;
mod redraw;
pub mod start;
pub mod syscalls;
mod usage;

use anyhow::Result;
use clap::ValueEnum;

use self::hit_cost::Hits;
use self::measurer::Measurer;
use crate::arch::Arch;

#[derive(clap::Args)]
pub struct Args {
    /// Which benchmarks to run [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Benchmark>,
    /// Measure only here: `native`, or a kernel as for `vm --kernel`; repeatable
    #[arg(long, value_name = "PLACE", default_values = ["6.1", "6.12", "7.3", NATIVE])]
    on: Vec<String>,
    /// The guests' processor, for hit-cost, filter-cost, call-cost, span-cost and start
    #[arg(long, default_value = "x86-64", value_parser = Arch::named)]
    arch: &'static Arch,
    /// Do not run cargo; use what is in target/release
    #[arg(long)]
    no_build: bool,
    #[command(flatten)]
    choice: hit_cost::Choice,
}

/// The place that is this machine itself, not a guest.
const NATIVE: &str = "native";

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// What one hit costs with kflame and with bpftrace
    HitCost,
    /// What a hit that the filter rejects costs with kflame and with bpftrace
    FilterCost,
    /// The time and memory that kflame and bpftrace take to start, and their use of a CPU when idle
    Start,
    /// What `kflame syscalls` and strace add to a system call
    Syscalls,
    /// What timing a call costs with `kflame cost` and with bpftrace
    CallCost,
    /// What a span, and an allocation with its free, cost with kflame and with bpftrace
    SpanCost,
    /// How long kflame and bpftrace take to hook and unhook the TPM driver
    Attach,
    /// How long kflame and `perf script` with inferno take to draw a perf.data
    PerfData,
    /// How long kflame takes to draw an Intel PT trace, and `perf script` to print its calls
    BranchTrace,
    /// How long the views take to redraw a million nodes
    Redraw,
}

/// The places for a benchmark that traces more than its own processes' tracepoints.
fn guests(places: &[String]) -> Vec<String> {
    let guests: Vec<String> = places
        .iter()
        .filter(|place| *place != NATIVE)
        .cloned()
        .collect();
    if guests.len() < places.len() {
        eprintln!("note: this benchmark runs only in guests");
    }
    guests
}

pub fn run(args: Args) -> Result<()> {
    let measurer = Measurer {
        arch: args.arch,
        programs: crate::cargo::programs_for(args.arch, args.no_build)?,
    };
    let names = match &args.names[..] {
        [] => Benchmark::value_variants(),
        names => names,
    };
    for name in names {
        match name {
            Benchmark::HitCost => hit_cost::run(Hits::Counted, &args.choice, &args.on, &measurer)?,
            Benchmark::FilterCost => {
                hit_cost::run(Hits::Rejected, &args.choice, &args.on, &measurer)?
            }
            Benchmark::Syscalls => syscalls::run(&guests(&args.on), &measurer.programs)?,
            Benchmark::CallCost => {
                hit_cost::run(Hits::Timed, &args.choice, &guests(&args.on), &measurer)?
            }
            Benchmark::SpanCost => {
                hit_cost::run(Hits::Spanned, &args.choice, &guests(&args.on), &measurer)?
            }
            Benchmark::Start => start::run(&args.on, &measurer)?,
            Benchmark::Redraw => redraw::run()?,
            Benchmark::PerfData => perf_data::run(measurer.kflame()?, args.no_build)?,
            Benchmark::BranchTrace => branch_trace::run(measurer.kflame()?, args.no_build)?,
            Benchmark::Attach => attach::run(&guests(&args.on), &measurer)?,
        }
    }
    Ok(())
}

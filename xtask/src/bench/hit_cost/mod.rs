//! What a tracer adds to each hit: instructions in a guest, and time on this machine.

mod case;
mod counted;
mod rejected;
mod spans;
mod stats;
mod table;
mod timed;
mod tracer;
mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::case::Case;
pub use self::counted::Choice;
use self::workload::Workload;
use super::measurer::Measurer;
use crate::packages;
use crate::process::{self, Run};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Place {
    Guest,
    Native,
}

impl Place {
    /// Instruction counts repeat, so one is enough. Times need many tries to get a quiet one.
    fn passes(self) -> u32 {
        match self {
            Self::Guest => 1,
            Self::Native => 15,
        }
    }
}

/// Which hits are measured.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Hits {
    Counted,
    /// By a filter
    Rejected,
    /// From entry to exit
    Timed,
    /// From one hook to another
    Spanned,
}

impl Hits {
    fn argument(self) -> &'static str {
        match self {
            Self::Counted => "counted",
            Self::Rejected => "rejected",
            Self::Timed => "timed",
            Self::Spanned => "spanned",
        }
    }
}

#[derive(clap::Args)]
pub struct MeasureArgs {
    hits: Hits,
    place: Place,
    /// The folder with kflame and the workload
    programs: PathBuf,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(hits: Hits, choice: &Choice, places: &[String], measurer: &Measurer) -> Result<()> {
    packages::require(&[packages::PERF])?;
    let flags = choice.arguments();
    let mut command = vec!["measure-hit-cost", hits.argument()];
    command.extend(flags.iter().map(String::as_str));
    let mut failed = Vec::new();
    for place in places {
        if let Err(error) = measurer.at(place, &command) {
            eprintln!("error: {error:#}");
            failed.push(place.as_str());
        }
    }
    ensure!(
        failed.is_empty(),
        "the benchmark failed on {}",
        failed.join(", ")
    );
    Ok(())
}

/// Measures every tracer in this place, and prints the tables.
pub fn measure(args: MeasureArgs) -> Result<()> {
    let (place, programs) = (args.place, &args.programs);
    if place == Place::Native {
        prepare_namespaces()?;
    }
    let packets = || Workload::start(programs, Case::OneStack.plan(place));
    match args.hits {
        Hits::Counted => counted::measure(&args.choice, place, programs),
        Hits::Rejected => rejected::measure(place, programs, &mut packets()?),
        Hits::Timed => timed::measure(programs, &mut packets()?),
        Hits::Spanned => spans::measure(programs),
    }
}

pub(super) fn prepare_namespaces() -> Result<()> {
    process::command("ip")
        .args(["link", "set", "lo", "up"])
        .run()?;
    // Both tools look tracepoints up here, and older bpftraces only under debugfs.
    for (kind, mount, events) in [
        ("tracefs", "/sys/kernel/tracing", "events"),
        ("debugfs", "/sys/kernel/debug", "tracing/events"),
    ] {
        if !Path::new(mount).join(events).exists() {
            let mounted = Command::new("mount").args(["-t", kind, kind, mount]).read();
            mounted.with_context(|| format!("cannot mount {kind} for the benchmark"))?;
        }
    }
    Ok(())
}

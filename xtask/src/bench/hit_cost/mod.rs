//! What a tracer adds to each hit: instructions in a guest, and time on this machine.
//!
//! xtask starts itself again where the measuring is done: in the guest, or in new namespaces.

mod books;
mod case;
mod counted;
mod rejected;
mod table;
mod timed;
mod tracer;
mod workload;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::case::Case;
pub use self::counted::Choice;
use self::workload::Workload;
use super::NATIVE;
use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::process::{self, Run};
use crate::{packages, paths, testdriver};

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
}

impl Hits {
    fn argument(self) -> &'static str {
        match self {
            Self::Counted => "counted",
            Self::Rejected => "rejected",
            Self::Timed => "timed",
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

pub fn run(hits: Hits, choice: &Choice, places: &[String], programs: &[PathBuf]) -> Result<()> {
    let in_guests = places.iter().any(|place| place != NATIVE);
    let boot = if in_guests { packages::BOOT } else { &[] };
    packages::require(&[packages::PEERS, packages::PERF, boot])?;
    let mut failed = Vec::new();
    for place in places {
        let result = match place.as_str() {
            NATIVE => natively(hits, choice, programs),
            kernel => in_guest(hits, choice, kernel, programs),
        };
        if let Err(error) = result {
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

fn in_guest(hits: Hits, choice: &Choice, kernel: &str, programs: &[PathBuf]) -> Result<()> {
    let kernel = Kernel::get(kernel)?;
    let xtask = env::current_exe()?;
    let name = xtask.file_name().unwrap_or_default().to_string_lossy();
    let programs = [programs, std::slice::from_ref(&xtask)].concat();
    let mut guest = Guest::new(&kernel, &programs);
    guest.icount = true;
    guest.timeout = Some(Duration::from_secs(15 * 60));
    if hits == Hits::Counted && choice.includes(Case::NewStacks) {
        guest.test_modules = testdriver::build(&kernel)?;
    }
    let command = [
        &name,
        "measure-hit-cost",
        hits.argument(),
        "guest",
        crate::guest::PROGRAMS,
    ];
    let status = guest.run(&[&command.map(String::from)[..], &choice.arguments()].concat())?;
    ensure!(status == 0, "the guest's measurement failed");
    Ok(())
}

fn natively(hits: Hits, choice: &Choice, programs: &[PathBuf]) -> Result<()> {
    // Copies, so that every round measures the same build.
    let folder = tempfile::tempdir_in(paths::cache()?)?;
    for program in programs {
        paths::copy_into(program, folder.path())?;
    }
    process::as_root()?
        .args(["unshare", "--net", "--mount"])
        .arg(env::current_exe()?)
        .args(["measure-hit-cost", hits.argument(), "native"])
        .arg(folder.path())
        .args(choice.arguments())
        .run()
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
        Hits::Rejected => rejected::measure(place, place.passes(), programs, &mut packets()?),
        Hits::Timed => timed::measure(programs, &mut packets()?),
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

//! What a tracer adds to each hit: instructions in a guest, and time on this machine.
//!
//! xtask starts itself again where the measuring is done: in the guest, or in new namespaces.

mod books;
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

use self::table::Row;
use self::tracer::Tracer;
use self::workload::{Plan, Timing, Workload};
use super::NATIVE;
use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::process::{self, Run};
use crate::{packages, paths};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Place {
    Guest,
    Native,
}

/// Which hits are measured.
#[derive(Clone, Copy, clap::ValueEnum)]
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
}

pub fn run(hits: Hits, places: &[String], programs: &[PathBuf]) -> Result<()> {
    let in_guests = places.iter().any(|place| place != NATIVE);
    let boot = if in_guests { packages::BOOT } else { &[] };
    packages::require(&[packages::PEERS, boot])?;
    let mut failed = Vec::new();
    for place in places {
        let result = match place.as_str() {
            NATIVE => natively(hits, programs),
            kernel => in_guest(hits, kernel, programs),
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

fn in_guest(hits: Hits, kernel: &str, programs: &[PathBuf]) -> Result<()> {
    let kernel = Kernel::get(kernel)?;
    let xtask = env::current_exe()?;
    let name = xtask.file_name().unwrap_or_default().to_string_lossy();
    let programs = [programs, std::slice::from_ref(&xtask)].concat();
    let mut guest = Guest::new(&kernel, &programs);
    guest.icount = true;
    guest.timeout = Some(Duration::from_secs(15 * 60));
    let status = guest.run(&[
        &name,
        "measure-hit-cost",
        hits.argument(),
        "guest",
        crate::guest::PROGRAMS,
    ])?;
    ensure!(status == 0, "the guest's measurement failed");
    Ok(())
}

fn natively(hits: Hits, programs: &[PathBuf]) -> Result<()> {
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
        .run()
}

/// Measures every tracer in this place, and prints the table.
pub fn measure(
    MeasureArgs {
        hits,
        place,
        programs,
    }: MeasureArgs,
) -> Result<()> {
    // Instruction counts repeat, so one round is enough. Times need many tries to get a quiet one.
    let (rounds, plan) = match place {
        Place::Guest => (
            1,
            Plan {
                batches: 20,
                packets: 1000,
            },
        ),
        Place::Native => (
            7,
            Plan {
                batches: 400,
                packets: 250,
            },
        ),
    };
    if place == Place::Native {
        prepare_namespaces()?;
    }
    let mut workload = Workload::start(&programs, plan)?;
    match hits {
        Hits::Counted => measure_counted(place, rounds, &programs, &mut workload),
        Hits::Rejected => rejected::measure(place, rounds, &programs, &mut workload),
        Hits::Timed => timed::measure(&programs, &mut workload),
    }
}

fn measure_counted(
    place: Place,
    rounds: u32,
    programs: &Path,
    workload: &mut Workload,
) -> Result<()> {
    let mut baseline = Timing::default();
    let mut rows: Vec<_> = Tracer::all(place).into_iter().map(Row::new).collect();
    for round in 1..=rounds {
        baseline.add(workload.run()?);
        for row in rows.iter_mut().filter(|row| row.failure.is_none()) {
            if round == 1 {
                eprintln!("measuring {}", row.tracer);
            }
            match row.tracer.trace(place, programs, workload) {
                Ok((timing, books)) => row.add(timing, books),
                Err(error) => row.failure = Some(format!("{error:#}")),
            }
        }
    }
    table::print(place, &baseline, &rows)?;
    table::check(&rows)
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

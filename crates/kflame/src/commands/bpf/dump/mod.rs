//! `kflame bpf dump`: a program's machine code.

mod choice;
mod listing;
mod samples;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use kflame_branch::disassembly::Isa;
use kflame_branch::recording::with_saved_symbols;
use kflame_capture::HeldProgram;
use kflame_kernel::Symbols;
use kflame_perfdata::Options;
use kflame_perfdata::naming::Namer;
use kflame_perfdata::records::{Mode, feature};

use self::choice::{Choice, choose};
use self::listing::Listing;
use super::Rate;
use super::catalog::{self, HIDDEN, Recorded};
use crate::args::units;
use crate::{console, exit, output};

#[derive(clap::Args)]
pub struct Args {
    /// The id, name, tag or symbol of a program or a sub-program
    program: String,

    /// Read it from this perf.data
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// Name call targets by this copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", requires = "from")]
    kallsyms: Option<PathBuf>,

    /// Name call targets by the recorded machine's vmlinux
    #[arg(long, value_name = "FILE", requires = "from")]
    vmlinux: Option<PathBuf>,

    /// Sample for this long, and show each instruction's share
    #[arg(long, value_name = "TIME", value_parser = units::duration, conflicts_with_all = ["from", "kallsyms", "vmlinux"])]
    sample: Option<Duration>,

    #[command(flatten)]
    rate: Rate,

    /// Print one JSON object for each instruction
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.rate.frequency.is_some() && args.sample.is_none() {
        return Err(exit::Kind::Usage.error("-F sets the rate of sampling\n  add --sample TIME"));
    }
    match &args.from {
        Some(path) => dump_recorded(args, path)?,
        None => dump_loaded(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn dump_loaded(args: &Args) -> anyhow::Result<()> {
    let programs = catalog::loaded()?;
    let choice = choose(&programs, &args.program)?;
    check_code(choice, HIDDEN)?;
    let id = choice.program.id;
    // No other code can take its addresses while it is held.
    let held = HeldProgram::open(id)?;
    let _held = held.with_context(|| format!("program {id} has just been unloaded"))?;
    let symbols = Symbols::read()?;
    let samples = args
        .sample
        .map(|time| samples::take(choice, &programs, time, args.rate.hertz()));
    let listing = Listing::new(
        choice,
        isa(std::env::consts::ARCH)?,
        samples.transpose()?,
        |address| {
            let symbol = symbols.containing(address)?;
            Some((symbol.name.into(), address - symbol.address))
        },
    );
    output::print(&listing.render(args.json))
}

fn dump_recorded(args: &Args, path: &Path) -> anyhow::Result<()> {
    let Recorded {
        programs,
        machine,
        features,
    } = Recorded::open(path)?;
    let choice = choose(&programs, &args.program)?;
    check_code(
        choice,
        "the recording lacks its code\n  record as root, with the sysctl kernel.kptr_restrict at 0 or 1",
    )?;
    let isa = isa(&features.text(feature::ARCH).unwrap_or_default())?;
    let options = Options {
        kallsyms: args.kallsyms.clone(),
        vmlinux: args.vmlinux.clone(),
        symfs: None,
        offsets: true,
    };
    let mut namer = Namer::new(&with_saved_symbols(path, options))?;
    let mut failure = None;
    let listing = Listing::new(choice, isa, None, |address| {
        let mapping = machine.mapping_at(Mode::Kernel, 0, address);
        let frame = namer.frame(&machine, &features, Mode::Kernel, mapping, address);
        let frame = frame.map_err(|error| failure = Some(error)).ok()?;
        (frame.name != "[unknown]").then_some((frame.name, frame.offset?))
    });
    failure.map_or(Ok(()), Err)?;
    let warnings = namer.finish(&machine)?;
    output::print(&listing.render(args.json))?;
    warnings.iter().for_each(|it| console::warn(it));
    Ok(())
}

fn check_code(Choice { program, .. }: Choice, hidden: &str) -> anyhow::Result<()> {
    let id = program.id;
    if program.code_bytes == 0 {
        bail!(
            "cannot dump program {id}: it has no machine code for this CPU\n  \
             set the sysctl net.core.bpf_jit_enable to 1, and load it again without offloading"
        );
    }
    if program.functions.iter().all(|it| it.code.is_empty()) {
        bail!("cannot dump program {id}: {hidden}");
    }
    Ok(())
}

fn isa(machine: &str) -> anyhow::Result<Isa> {
    Isa::named(machine).with_context(|| {
        format!("cannot disassemble {machine:?} code\n  kflame reads x86-64 and arm64")
    })
}

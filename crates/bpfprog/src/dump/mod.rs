//! `kflame bpf dump`: a program's machine code.

mod choice;
mod listing;
mod samples;

use anyhow::{Context, bail};
use kflame_branch::disassembly::Isa;
use kflame_capture::HeldProgram;
use kflame_kernel::Symbols;
use kflame_perfdata::Options;
use kflame_perfdata::naming::Namer;
use kflame_perfdata::records::{Mode, feature};
use kflame_profile::UNKNOWN;

use self::choice::{Choice, choose};
use self::listing::Listing;
pub use self::samples::Sampling;
use crate::catalog::{self, HIDDEN, Recorded};

pub fn loaded(wanted: &str, sampling: Option<Sampling>, as_json: bool) -> anyhow::Result<String> {
    let programs = catalog::loaded()?;
    let choice = choose(&programs, wanted)?;
    check_code(choice, HIDDEN)?;
    let id = choice.program.id;
    // No other code can take its addresses while it is held.
    let held = HeldProgram::open(id)?;
    let _held = held.with_context(|| format!("program {id} has just been unloaded"))?;
    let symbols = Symbols::read()?;
    let samples = sampling.map(|it| samples::take(choice, &programs, it));
    let listing = Listing::new(
        choice,
        isa(std::env::consts::ARCH)?,
        samples.transpose()?,
        |address| {
            let symbol = symbols.containing(address)?;
            Some((symbol.name.into(), address - symbol.address))
        },
    );
    Ok(listing.render(as_json))
}

/// Also gives the warnings about its names.
pub fn recorded(
    recorded: Recorded,
    wanted: &str,
    options: &Options,
    as_json: bool,
) -> anyhow::Result<(String, Vec<String>)> {
    let Recorded {
        programs,
        machine,
        features,
    } = recorded;
    let choice = choose(&programs, wanted)?;
    check_code(
        choice,
        "the recording lacks its code\n  record as root, with the sysctl kernel.kptr_restrict at 0 or 1",
    )?;
    let isa = isa(&features.text(feature::ARCH).unwrap_or_default())?;
    let mut namer = Namer::new(options)?;
    let mut failure = None;
    let listing = Listing::new(choice, isa, None, |address| {
        let mapping = machine.mapping_at(Mode::Kernel, 0, address);
        let frame = namer.frame(&machine, &features, Mode::Kernel, mapping, address);
        let frame = frame.map_err(|error| failure = Some(error)).ok()?;
        (frame.name != UNKNOWN).then_some((frame.name, frame.offset?))
    });
    failure.map_or(Ok(()), Err)?;
    let warnings = namer.finish(&machine)?;
    Ok((listing.render(as_json), warnings))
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

//! `cargo xtask vm`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::arch::Processor;
use crate::guest::Guest;
use crate::kernel::{self, Kernel};
use crate::{cargo, packages, testdriver};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    processor: Processor,
    #[arg(long, default_value = kernel::DEFAULT, help = kernel::CHOICES)]
    kernel: String,
    /// How many CPUs the guest has
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    cpus: u8,
    /// One CPU, on which a nanosecond is exactly one instruction
    #[arg(long, conflicts_with = "cpus")]
    icount: bool,
    /// Do not run cargo; use what was last built
    #[arg(long)]
    no_build: bool,
    /// More for the kernel's command line
    #[arg(long, value_name = "ARGS")]
    append: Option<String>,
    /// Fail if the guest runs for more than this many seconds
    #[arg(long, value_name = "S")]
    timeout: Option<u64>,
    /// The folder that the guest can write to, as $KFLAME_OUT [default: target/guest/out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// What to run; without it, a shell
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let (arch, model) = (args.processor.arch, args.processor.model()?);
    packages::require(&[packages::BOOT])?;
    let kernel = Kernel::get_for(arch, &args.kernel)?;
    let programs = cargo::programs_for(arch, args.no_build)?;
    let mut guest = Guest::new(&kernel, &programs);
    // Most commands have no use for the driver, so a broken one does not stop them.
    match testdriver::build(&kernel) {
        Ok(modules) => guest.test_modules = modules,
        Err(error) => eprintln!("warning: {error:#}"),
    }
    guest.model = model;
    guest.cpus = args.cpus;
    guest.icount = args.icount;
    guest.append = args.append.unwrap_or_default();
    guest.timeout = args.timeout.map(Duration::from_secs);
    guest.out = args.out.unwrap_or(guest.out);
    guest.run(&args.command)
}

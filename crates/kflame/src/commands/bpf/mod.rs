//! `kflame bpf`: what BPF programs cost, and their machine code.

mod dump;
mod list;
mod top;

use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use kflame_bpfprog::Recorded;

use crate::args::{DEFAULT_HERTZ, allowed_rate};
use crate::input;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the loaded programs and their sub-programs
    List(list::Args),
    /// Show how often each program runs and for how long, and with -o where that time goes
    Top(Box<top::Args>),
    /// Disassemble a program's machine code
    Dump(dump::Args),
}

#[derive(clap::Args)]
struct Rate {
    /// Samples a second on each CPU, on average [default: 999]
    #[arg(short = 'F', long, value_name = "HZ")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    frequency: Option<u32>,
}

impl Rate {
    fn hertz(&self) -> u32 {
        allowed_rate(self.frequency.unwrap_or(DEFAULT_HERTZ))
    }
}

impl Args {
    pub fn has_command(&self) -> bool {
        matches!(&self.command, Command::Top(args) if args.run.has_command())
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match &args.command {
        Command::List(args) => list::run(args),
        Command::Top(args) => top::run(args),
        Command::Dump(args) => dump::run(args),
    }
}

fn recorded(path: &Path) -> anyhow::Result<Recorded> {
    let (file, name) = input::open(path, "name a perf.data")?;
    Recorded::open(file).map_err(|cause| anyhow!("cannot read {name}: {cause}"))
}

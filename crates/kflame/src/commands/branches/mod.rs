//! `kflame branches`: what ran, branch by branch.

mod listing;
mod record;

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record a branch trace as perf.data
    Record(Box<record::Args>),
    /// Print the calls of a trace, indented by depth
    Calls(Box<listing::Args>),
    /// Print each instruction of a trace, with its symbol and disassembly
    Insns(Box<listing::Args>),
}

impl Args {
    pub fn has_command(&self) -> bool {
        matches!(&self.command, Command::Record(args) if args.run.has_command())
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match &args.command {
        Command::Record(args) => record::run(args),
        Command::Calls(args) => listing::run(args, listing::Listed::Calls),
        Command::Insns(args) => listing::run(args, listing::Listed::Instructions),
    }
}

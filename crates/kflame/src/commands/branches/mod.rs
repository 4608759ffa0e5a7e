//! `kflame branches`: what ran, branch by branch.

pub mod record;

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
}

impl Args {
    pub fn has_command(&self) -> bool {
        matches!(&self.command, Command::Record(args) if args.run.has_command())
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match &args.command {
        Command::Record(args) => record::run(args),
    }
}

//! `kflame bpf list`

use std::path::PathBuf;
use std::process::ExitCode;

use kflame_bpfprog::{list, loaded};

use crate::{console, output};

#[derive(clap::Args)]
pub struct Args {
    /// List the programs that this perf.data holds
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (programs, attachments) = match &args.from {
        Some(path) => (super::recorded(path)?.programs, None),
        None => (loaded()?, Some(kflame_capture::attachments())),
    };
    if programs.is_empty() {
        console::say("no BPF program is loaded");
    }
    output::print(&list::render(&programs, attachments.as_ref(), args.json))?;
    Ok(ExitCode::SUCCESS)
}

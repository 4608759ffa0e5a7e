//! `kflame branches record`: a branch trace, from the hardware through perf or by single steps.

use std::process::ExitCode;

use crate::args::RunArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(_args: &Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("recording is not built yet")
}

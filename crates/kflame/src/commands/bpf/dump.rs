//! `kflame bpf dump`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use kflame_analysis::Clock;
use kflame_bpfprog::dump::{self, Sampling};
use kflame_branch::recording::with_saved_symbols;
use kflame_perfdata::Options;

use super::Rate;
use crate::args::{RunArgs, units};
use crate::run::{Lifetime, run_job};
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
    let (text, warnings) = match &args.from {
        Some(path) => {
            let options = Options {
                kallsyms: args.kallsyms.clone(),
                vmlinux: args.vmlinux.clone(),
                symfs: None,
                offsets: true,
            };
            let options = with_saved_symbols(path, options);
            dump::recorded(super::recorded(path)?, &args.program, &options, args.json)?
        }
        None => (dump_loaded(args)?, Vec::new()),
    };
    output::print(&text)?;
    warnings.iter().for_each(|it| console::warn(it));
    Ok(ExitCode::SUCCESS)
}

fn dump_loaded(args: &Args) -> anyhow::Result<String> {
    let Some(time) = args.sample else {
        return dump::loaded(&args.program, None, args.json);
    };
    let (lifetime, hertz) = (
        Lifetime::prepare(&RunArgs::default(), None)?,
        args.rate.hertz(),
    );
    let (text, _) = run_job(lifetime, |clock| {
        let sleep = &|time| clock.sleep(time);
        dump::loaded(
            &args.program,
            Some(Sampling { time, hertz, sleep }),
            args.json,
        )
    })?;
    text
}

//! `kflame branches calls` and `insns`: a trace as text.

mod ranges;
mod under;

use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use kflame_analysis::Findings;
use kflame_branch::CpuList;
use kflame_branch::convert::{Report, Source};
use kflame_branch::follow::{Now, follow};
use kflame_branch::listing::{Calls, Instructions, Page, Seconds, Selection};
use kflame_perfdata::Options;
use kflame_profile::Accounting;
use kflame_profile::text::counted;

use self::under::Under;
use crate::output::{SummaryFile, cannot_print};
use crate::{console, input};

#[derive(clap::Args)]
pub struct Args {
    /// A perf.data, a folder that `perf record --kcore` made, or `-` for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// Print one JSON object for each line
    #[arg(long)]
    json: bool,

    /// Show retpolines and return thunks, which otherwise fold into their real targets
    #[arg(long)]
    thunks: bool,

    /// Write what the trace held and lacked, as one JSON object
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,

    /// Only between these times, in seconds as they are printed; either can be left out
    #[arg(long, value_name = "START,END", value_parser = ranges::times)]
    #[arg(help_heading = "Selection")]
    time: Option<RangeInclusive<u64>>,

    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    #[arg(help_heading = "Selection")]
    tid: Vec<u32>,

    /// Only on these CPUs, such as 0,2-3
    #[arg(long, value_name = "LIST")]
    #[arg(help_heading = "Selection")]
    cpu: Vec<CpuList>,

    /// Only this function, glob or `module:function`, and all that runs beneath it; repeatable
    #[arg(long, value_name = "FUNCTION", help_heading = "Selection")]
    under: Vec<Under>,

    /// Name kernel code by this copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Code and names")]
    kallsyms: Option<PathBuf>,

    /// Name kernel code by the recorded kernel's debug file
    #[arg(long, value_name = "FILE", help_heading = "Code and names")]
    vmlinux: Option<PathBuf>,

    /// Look for the recorded machine's programs, libraries and modules under this folder
    #[arg(long, value_name = "DIR", help_heading = "Code and names")]
    symfs: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Listed {
    Calls,
    Instructions,
}

pub fn run(args: &Args, listed: Listed) -> anyhow::Result<ExitCode> {
    let summary = SummaryFile::check(args.summary.as_deref())?;
    let (file, name) = input::open(&args.file, "name a perf.data with a branch trace")?;
    let context = || format!("cannot read {name}");
    let source = Source::new(&args.file, file, &[], &args.options())?;
    let (recording, names) = source.recording().with_context(context)?;

    let mut now = Now::new(&recording, names);
    let mut page = Page::new(args.selection(), args.json);
    // A summary is of the whole trace.
    page.outlasts_reader = summary.is_some();
    // On a terminal, the lines themselves show progress. A pager may be drawing on it too.
    let is_saved = rustix::fs::fstat(io::stdout())
        .is_ok_and(|it| matches!(it.st_mode & libc::S_IFMT, libc::S_IFREG));
    let mut bar = console::progress_bar();
    let progress = &mut |done| _ = is_saved.then(|| bar(done));
    let mut folded = 0;
    let stats = match listed {
        Listed::Calls => follow(&mut now, !args.thunks, &mut Calls::new(&mut page), progress),
        Listed::Instructions => {
            let mut listing = Instructions::new(&mut page, !args.thunks);
            follow(&mut now, !args.thunks, &mut listing, progress)
                .inspect(|_| folded = listing.folded)
        }
    };
    let similar = Vec::from_iter(std::mem::take(&mut page.selector.similar));
    let shown = page.finish().map_err(|error| cannot_print(&error))?;
    if shown.is_none() && summary.is_none() {
        return Ok(ExitCode::SUCCESS);
    }
    let stats = stats.with_context(context)?;
    let report = Report::new(now, &stats, None).with_context(context)?;
    report.print(&name);
    if shown.is_some() && folded > 0 {
        let folded = counted(folded, "instruction");
        console::note(&format!(
            "left out {folded} in thunks, which --thunks shows"
        ));
    }
    if shown == Some(0) && stats.calls + stats.instructions > 0 {
        console::warn(&nothing_selected(stats.times));
        console::suggest(&similar);
    }
    if let Some(summary) = summary {
        let (mut accounting, mut findings) = (Accounting::default(), Findings::default());
        report.add_losses(&mut accounting);
        findings.add_to_summary("trace", report.summary);
        summary.write(&accounting, report.duration, &findings)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn options(&self) -> Options {
        Options {
            kallsyms: self.kallsyms.clone(),
            vmlinux: self.vmlinux.clone(),
            symfs: self.symfs.clone(),
            offsets: true,
        }
    }

    fn selection(&self) -> Selection {
        Selection {
            time: self.time.clone(),
            tids: self.tid.clone(),
            cpus: self.cpu.iter().flat_map(CpuList::ranges).cloned().collect(),
            under: self
                .under
                .iter()
                .map(|it| Box::new(it.clone()) as _)
                .collect(),
        }
    }
}

fn nothing_selected(times: Option<(u64, u64)>) -> String {
    let times = match times.map(|(first, last)| (Seconds(first), Seconds(last))) {
        Some((first, last)) => format!("its times are {first},{last}"),
        None => "it has no times".into(),
    };
    format!(
        "nothing in the trace fits the selection\n  \
         {times}; `kflame branches calls FILE` shows its threads, CPUs and functions"
    )
}

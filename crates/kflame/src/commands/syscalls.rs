//! `kflame syscalls`: system calls as strace prints them, without stopping anything.

use std::path::PathBuf;
use std::process::ExitCode;

use kflame_capture::{Scope, Session, Sink, Syscalls, SyscallsOptions};
use kflame_profile::{Accounting, text};
use kflame_syscalls::{Abi, Call, Printer, Selection, Style, counts_json, counts_table};

use crate::args::{self, RunArgs, ScopeArgs, units};
use crate::run::{Lines, Streaming};
use crate::{console, exit};

#[derive(clap::Args)]
pub struct Args {
    /// Trace only these calls, by name or glob (`openat,*stat*`); repeatable
    #[arg(
        short = 'e',
        long = "trace",
        value_name = "NAME,...",
        value_delimiter = ','
    )]
    names: Vec<String>,

    /// Trace only calls that return an error
    #[arg(long)]
    failed: bool,

    /// Trace only calls for which this C-like expression is true, such as 'arg0 == 2'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Print a table by call at the end, and no lines
    #[arg(long)]
    counts: bool,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,

    /// Write the run's accounting, as one JSON object
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,

    /// The size of the ring buffer (64K, 8M), rounded up to a power of two
    #[arg(long, value_name = "BYTES", value_parser = units::ring_size)]
    ring_size: Option<u32>,

    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,

    /// Trace every process, and not COMMAND and its children alone
    #[arg(long, conflicts_with_all = ["only_command", "pid", "cgroup"], help_heading = "Scope")]
    all: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = args.options()?;
    let streaming = Streaming::prepare(&args.run, args.scope.pid, args.summary.as_deref())?;
    let kernel = super::traceable_kernel()?;
    let style = if args.json { Style::Json } else { Style::Text };
    let events = kernel.tracefs().ok().map(|it| it.path("events/syscalls"));
    let printer = Printer::new(style, move |event| {
        std::fs::read_to_string(events.as_ref()?.join(event).join("format")).ok()
    });
    let (lines, json) = (streaming.lines(), args.json);
    let table = args.counts.then(|| (lines.clone(), style));
    let sink = CallLines {
        printer,
        lines,
        json,
    };
    streaming.run(
        |progress| Ok(Syscalls::start(&kernel, &options, sink, progress)?),
        |syscalls| finish(syscalls, table),
        Vec::new,
    )
}

impl Args {
    fn options(&self) -> anyhow::Result<SyscallsOptions> {
        let ScopeArgs { pid, cgroup, .. } = &self.scope;
        let follows_another = self.all || pid.is_some() || cgroup.is_some();
        Ok(SyscallsOptions {
            scope: Scope {
                only_command: self.run.has_command() && !follows_another,
                ..self.scope.scope()
            },
            selection: Selection::new(Abi::HOST, &self.names)
                .map_err(|error| exit::Kind::Usage.error(error.to_string()))?,
            filter: self.filter.as_deref().map(args::expression).transpose()?,
            only_failed: self.failed,
            only_counts: self.counts,
            ring_bytes: self.ring_size,
        })
    }
}

struct CallLines {
    printer: Printer,
    lines: Lines,
    json: bool,
}

impl Sink<Call<'_>> for CallLines {
    fn event(&mut self, call: &Call<'_>) {
        self.lines.push(|out| {
            self.printer.print(call, out);
            Ok(())
        });
    }

    fn lost(&mut self, count: u64) {
        self.lines.lost(count, self.json);
    }

    fn flush(&mut self) {
        self.lines.flush();
    }
}

/// `table` is where that of `--counts` goes.
fn finish(syscalls: &mut Session<Syscalls>, table: Option<(Lines, Style)>) -> Accounting {
    if let Some((mut lines, style)) = table {
        let table = match style {
            Style::Text => counts_table(syscalls.counts()),
            Style::Json => counts_json(syscalls.counts()),
        };
        lines.push(|out| std::io::Write::write_all(out, table.as_bytes()));
        lines.flush();
    }
    if let foreign @ 1.. = syscalls.foreign() {
        let calls = text::counted(foreign, "call");
        console::note(&format!(
            "left out {calls} by 32-bit Arm programs, which kflame cannot decode"
        ));
    }
    if let unjudged @ 1.. = syscalls.unjudged() {
        let calls = text::counted(unjudged, "call");
        console::note(&format!(
            "{calls} had not returned by the end, and never met the filter"
        ));
    }
    syscalls.accounting()
}

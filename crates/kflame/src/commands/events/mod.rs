//! `kflame events`: each hit, with typed values.

mod printer;

use std::path::PathBuf;
use std::process::ExitCode;

use kflame_capture::{Events, EventsOptions, Session, StackOptions};
use kflame_kernel::Target;

use crate::args::{self, HookArgs, RunArgs, ScopeArgs, StackArgs, units};
use crate::inlines::Wish;
use crate::run::Streaming;
use printer::Printer;

#[derive(clap::Args)]
#[command(mut_arg("depth", |arg| arg.requires("stack")))]
#[command(mut_arg("offsets", |arg| arg.requires("stack")))]
pub struct Args {
    /// A function, a glob (`tpm2_*`), `module:function`, `function+0x1c`, `file.c:120`, or a
    /// tracepoint (`tp:net:netif_rx`)
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<Target>,

    /// The values to print; repeatable [default: the arguments, or a tracepoint's record]
    #[arg(long, value_name = "EXPR,...", allow_hyphen_values = true)]
    show: Vec<String>,

    /// Print each hit's kernel stack
    #[arg(long)]
    stack: bool,

    /// Give the stack's frames their source lines, from whatever debug files there are
    #[arg(long, requires = "stack")]
    lines: bool,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,

    /// Write the run's accounting, as one JSON object
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,

    /// The kernel's debug file, for the lines of stacks, and a target that is a line [default: the installed one, if any]
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// The size of the ring buffer (64K, 8M), rounded up to a power of two
    #[arg(long, value_name = "BYTES", value_parser = units::ring_size)]
    ring_size: Option<u32>,

    #[command(flatten)]
    frames: StackArgs<127>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    hooks: HookArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let lists = args.show.iter().map(|list| args::expression_list(list));
    let mut options = EventsOptions {
        hooks: args.hooks.options(&args.scope)?,
        show: lists.collect::<anyhow::Result<Vec<_>>>()?.concat(),
        stacks: match args.stack {
            true => args.frames.options(),
            false => StackOptions::default(),
        },
        ring_bytes: args.ring_size,
        is_for_text: !args.json,
        urgent: false,
    };
    let streaming = Streaming::prepare(&args.run, args.scope.pid, args.summary.as_deref())?;
    let (kernel, sites) =
        super::find_places(&args.targets, &options.hooks, args.vmlinux.as_deref())?;
    let wish = Wish::on_request(args.lines, args.vmlinux.as_deref());
    let sources = (args.stack).then(|| wish.for_stream(&kernel, options.stacks.offsets));
    let sources = sources.transpose()?.flatten();
    options.stacks.offsets |= sources.is_some();
    let printer = Printer::new(streaming.lines(), args.json, args.stack, sources);
    streaming.run(
        |progress| Ok(Events::start(&kernel, &sites, &options, printer, progress)?),
        Session::accounting,
        || kernel.similar_sites(&sites),
    )
}

//! A profiling command whose source needs no kernel: each `collect` finds one more hit.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use clap::Parser;
use kflame::args::{OutputArgs, RunArgs};
use kflame::run::{Extras, Recording};
use kflame::{console, exit};
use kflame_analysis::Findings;
use kflame_capture::Capture;
use kflame_profile::{Frame, Metric, Orientation, Profile, SourceLine};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    run: RunArgs,
    #[arg(long)]
    pid: Option<u32>,
    #[arg(long)]
    slow_attach: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args, Clone)]
struct Source {
    #[arg(long, default_value_t = u64::MAX)]
    max_hits: u64,
    #[arg(long)]
    slow_detach: bool,
    #[arg(long, default_value = "inner")]
    inner: String,
    /// Panic once this file exists.
    #[arg(long)]
    panic_on: Option<PathBuf>,
    /// Two ways into a module, a second metric, and some loss.
    #[arg(long)]
    branches: bool,
    /// A thousand new stacks each time.
    #[arg(long)]
    endless: bool,
    /// This file holds `--max-hits`. Its namesake with `.seen` has the hits so far.
    #[arg(long)]
    hits_from: Option<PathBuf>,
}

/// Only this copy of the flags says that it detaches.
struct Fake(Source);

impl Capture for Fake {
    fn attached(&self) -> String {
        "nothing".into()
    }

    fn collect(&mut self, profile: &mut Profile) {
        let Self(source) = self;
        assert!(!source.panic_on.as_ref().is_some_and(|file| file.exists()));
        if let Some(file) = &source.hits_from {
            let seen = profile.accounting.hits.to_string();
            fs::write(file.with_extension("seen"), seen).unwrap();
            let text = fs::read_to_string(file).unwrap_or_default();
            source.max_hits = text.parse().unwrap_or(0);
        }
        if source.branches {
            add_branches(profile);
        } else if source.endless {
            (0..1000).for_each(|_| add_new_stack(profile));
        } else if profile.accounting.hits < source.max_hits {
            let frames = ["outer", &source.inner].map(|name| profile.intern(Frame::kernel(name)));
            let node = profile.stack(&frames, false);
            profile.add(node, 0, 1);
            profile.accounting.hits += 1;
            profile.accounting.counted += 1;
        }
    }

    fn stop(&mut self) {
        console::say("fake: stopped");
    }
}

fn add_new_stack(profile: &mut Profile) {
    let frame = profile.intern(Frame::marker(profile.accounting.hits.to_string()));
    let node = profile.stack(&[frame], false);
    profile.add(node, 0, 1);
    profile.accounting.hits += 1;
    profile.accounting.counted += 1;
}

fn add_branches(profile: &mut Profile) {
    for (caller, hits, bytes) in [("reader", 3, 10), ("writer", 1, 90)] {
        let mut frames = ["outer", caller, "inner"].map(Frame::kernel);
        frames[0].source = Some(SourceLine {
            file: "outer.c".into(),
            line: hits as u32,
        });
        frames[2].module = Some("tpm".into());
        let frames = frames.map(|frame| profile.intern(frame));
        let node = profile.stack(&frames, false);
        profile.add(node, 0, hits);
        profile.add(node, 1, bytes);
    }
    let accounting = &mut profile.accounting;
    (accounting.counted, accounting.lost) = (accounting.counted + 4, 7);
    accounting.hits = accounting.counted + accounting.lost;
}

impl Drop for Fake {
    fn drop(&mut self) {
        console::say("fake: detaching");
        if self.0.slow_detach {
            sleep(Duration::from_secs(60));
        }
    }
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    run(&args).unwrap_or_else(|error| {
        console::error(&error);
        exit::Kind::of(&error).code(args.run.has_command())
    })
}

fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    if args.source.branches {
        profile.add_metric(Metric::count("bytes"));
    }
    profile.orientation = Orientation::Callers;
    let extras = Extras::default();
    Recording::prepare(profile, &args.output, &args.run, args.pid, extras)?.record(
        |progress| {
            progress.note("attaching");
            while args.slow_attach && !progress.cancelled() {
                sleep(Duration::from_millis(5));
            }
            Ok(Fake(args.source.clone()))
        },
        |_, _| Findings::default(),
        || vec!["tp:similar".into()],
    )
}

//! `kflame view`: opens, merges and converts saved profiles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use kflame_analysis::{Findings, Table};
use kflame_formats::borrow_modules;
use kflame_profile::Profile;
use kflame_profile::text::counted;

use crate::args::OutputArgs;
use crate::input::{Choice, InputArgs, warn_of_unmatched_namesakes};
use crate::run::{Extras, Showing};
use crate::{console, exit};

#[derive(clap::Args)]
pub struct Args {
    /// pprof, folded text, perf.data, a `perf record --kcore` folder, or the text of `perf script`, bpftrace, BCC or function_graph, told apart by content; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,

    /// Print the table of a profile that `kflame cost` saved, or of a function_graph log
    #[arg(long)]
    costs: bool,

    /// Print that table, and each row's histogram of --metric
    #[arg(long)]
    histogram: bool,

    /// Print that table as one JSON object for each row, with its histogram
    #[arg(long)]
    json: bool,

    /// Write the calls of a branch trace as a trace-event file, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let table = args.costs || args.histogram || args.json;
    let extras = Extras {
        table,
        only_text: table || args.timeline.is_some(),
        timeline: args.timeline.as_deref(),
        ..Extras::default()
    };
    if args.timeline.is_some() && args.files.len() > 1 {
        return Err(exit::Kind::Usage.error("a timeline shows one trace\n  name a single file"));
    }
    let showing = Showing::prepare(&args.output, extras)?;
    let mut findings = Findings::default();
    let mut profile = args.merged(showing.writes_folded_text(), &mut findings)?;
    args.output.orient(&mut profile);

    let losses = profile.losses();
    if !losses.is_empty() {
        console::warn(&format!("the profile is not exact: {}", losses.join(", ")));
    }
    if table {
        ensure!(
            !profile.call_costs.is_empty(),
            "this profile holds no costs of calls\n  `kflame cost FUNCTION -o FILE.pb.gz` saves them, and a function_graph log has them"
        );
        let metric = &profile.metrics()[profile.shown_metric].name;
        Table::new(args.json, args.histogram.then(|| metric.clone()))
            .add_to(&profile, &mut findings);
    }
    let code = showing.show(&profile, &findings);
    findings.lines.iter().for_each(|line| console::say(line));
    code
}

impl Args {
    /// Files are added as they are read, so memory follows the result and not their number.
    fn merged(&self, scripts_read: bool, findings: &mut Findings) -> anyhow::Result<Profile> {
        let mut reader = self.input.reader(&self.output, scripts_read);
        let timeline = self.timeline.as_ref().map(|_| tempfile::tempfile());
        reader.timeline = (timeline.transpose()).context("cannot make a temporary file")?;
        let mut choice = Choice::new(self.output.metric.as_deref(), self.input.event.as_deref());
        // Folded text waits for the other files to say what its counts are.
        let (mut named, mut unnamed): (Option<Profile>, Option<Profile>) = (None, None);
        for path in &self.files {
            let mut input = reader.read(path)?;
            if input.profile.comparison.is_some() && self.files.len() > 1 {
                return Err(exit::Kind::Failure.error(format!(
                    "{} is a comparison, which cannot be merged\n  \
                     merge each side first, and then `kflame diff` the two",
                    input.name
                )));
            }
            if input.names_its_metrics || self.files.len() == 1 {
                choice.apply(&mut input)?;
            }
            match input.names_its_metrics {
                true => add(&mut named, input.profile),
                false => add(&mut unnamed, input.profile),
            }
        }
        findings.timeline_file = reader.timeline.take();
        match reader.trace_summary.take() {
            Some(summary) if self.files.len() == 1 => findings.add_to_summary("trace", summary),
            _ => ensure!(
                self.timeline.is_none(),
                "only a branch trace has a timeline\n  `kflame branches record` records one"
            ),
        }
        reader.finish();
        if let Some(mut profile) = unnamed {
            choice.name_counts(&mut profile)?;
            add(&mut named, profile);
        }
        let mut merged = named.expect("clap gives at least one file");
        if self.files.len() > 1 {
            warn_of_unmatched_namesakes(&merged);
            merged.title += &format!(
                ", merged with {}",
                counted(self.files.len() as u64 - 1, "other profile")
            );
        }
        Ok(merged)
    }
}

fn add(sum: &mut Option<Profile>, mut profile: Profile) {
    match sum {
        Some(sum) => {
            borrow_modules(sum, &profile);
            borrow_modules(&mut profile, sum);
            sum.merge(&profile);
        }
        None => *sum = Some(profile),
    }
}

//! `kflame diff`: what grew and what shrank between two profiles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use kflame_analysis::Findings;
use kflame_formats::{columns, json_lines, json_unit};
use kflame_profile::text::{amount, printable};
use kflame_profile::{CannotCompare, Change, FunctionChange, Normalise, Profile, Unit};
use serde_json::{Value, json};

use crate::args::OutputArgs;
use crate::console;
use crate::input::{Choice, Input, InputArgs, warn_of_unmatched_namesakes};
use crate::run::{Extras, Showing};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile: pprof, folded text or perf.data, or `-` for standard input
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The later profile. Red is what grew in it, and blue what shrank
    #[arg(value_name = "B")]
    after: PathBuf,

    /// Scale A to B's total, duration or number of calls, or not at all
    #[arg(long, alias = "normalize", value_enum, default_value_t = Basis::Total)]
    normalise: Basis,

    /// How many of the largest changes the table lists [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Print the table as one JSON object for each function
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Basis {
    Total,
    Time,
    Calls,
    None,
}

const ROWS: usize = 20;

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let extras = Extras {
        table: true,
        only_text: args.json,
        ..Extras::default()
    };
    let showing = Showing::prepare(&args.output, extras)?;
    let [before, after] = args.read(args.json || showing.writes_folded_text())?;
    let mut both = args.compare(&before, &after)?;
    args.output.orient(&mut both);
    warn_of_unmatched_namesakes(&both);

    let pair = both
        .pair(both.shown_metric)
        .expect("a comparison's metrics come in pairs");
    let mut changes = both.changes(pair);
    changes.retain(|it| has_changed(it.own) || has_changed(it.total));
    let metric = &both.metrics()[pair.after];
    if pair.scale != 1.0 {
        console::note(&format!(
            "scaled the {metric} of {} by {:.4}",
            before.name, pair.scale
        ));
    }
    if changes.is_empty() {
        console::say("no function has changed");
    }
    changes.truncate(
        args.top
            .unwrap_or(if args.json { usize::MAX } else { ROWS }),
    );
    let table = match args.json {
        true => json_lines(
            changes
                .iter()
                .map(|it| to_json(it, &metric.name, metric.unit)),
        ),
        false => columns::align(
            changes.iter().map(|it| cells(it, metric.unit)),
            &["function"],
        ),
    };
    let findings = Findings {
        table,
        // The comparison's own accounting holds both runs, so that the views show the losses of either.
        accounting: Some(after.profile.accounting),
        ..Findings::default()
    };
    showing.show(&both, &findings)
}

impl Args {
    fn read(&self, scripts_read: bool) -> anyhow::Result<[Input; 2]> {
        let mut reader = self.input.reader(&self.output, scripts_read);
        let mut inputs = [reader.read(&self.before)?, reader.read(&self.after)?];
        reader.finish();
        let mut choice = Choice::new(self.output.metric.as_deref(), self.input.event.as_deref());
        // Folded text comes last, and takes the other file's metric.
        for is_named in [true, false] {
            for input in inputs
                .iter_mut()
                .filter(|it| it.names_its_metrics == is_named)
            {
                ensure!(
                    input.profile.comparison.is_none(),
                    "{} is a comparison already\n  `kflame view` shows it",
                    input.name
                );
                choice.apply(input)?;
                let losses = input.profile.losses();
                if !losses.is_empty() {
                    console::warn(&format!(
                        "{} is not exact: {}",
                        input.name,
                        losses.join(", ")
                    ));
                }
            }
        }
        Ok(inputs)
    }

    fn compare(&self, before: &Input, after: &Input) -> anyhow::Result<Profile> {
        let (normalise, basis) = match self.normalise {
            Basis::Total => (Normalise::Total, "total"),
            Basis::Time => (Normalise::Time, "duration"),
            Basis::Calls => (Normalise::Calls, "count of calls"),
            Basis::None => (Normalise::None, ""),
        };
        let explain = |error| match error {
            CannotCompare::NoCommonMetric => anyhow!(
                "{} and {} have no metric in common\n  compare two profiles of one command",
                before.name,
                after.name
            ),
            CannotCompare::NoBasis { before: is_before } => anyhow!(
                "{} has no {basis} to normalise by\n  \
                 save profiles as .pb.gz, which keeps it; or use --normalise total",
                if is_before { &before.name } else { &after.name }
            ),
        };
        let mut both =
            Profile::compare(&before.profile, &after.profile, normalise).map_err(explain)?;
        let [from, to] = [before, after].map(|it| it.name.trim_matches('`'));
        both.title = format!("From {from} to {to}");
        Ok(both)
    }
}

/// Whether the sides differ by more than the rounding of the scale.
fn has_changed(change: Change) -> bool {
    change.strength().abs() > 4.0 * f64::EPSILON
}

fn cells(change: &FunctionChange, unit: Unit) -> Vec<columns::Cell> {
    let difference = |change: Change| {
        if !has_changed(change) {
            return String::new();
        }
        let sign = if change.difference() < 0.0 { '-' } else { '+' };
        let size = amount(change.difference().abs(), unit);
        match change.to_string().as_str() {
            "same" => format!("{sign}{size} (<0.05%)"),
            relative => format!("{sign}{size} ({relative})"),
        }
    };
    vec![
        ("function", printable(&change.label).into()),
        ("self before", amount(change.own.before, unit)),
        ("self after", amount(change.own.after, unit)),
        ("self change", difference(change.own)),
        ("total before", amount(change.total.before, unit)),
        ("total after", amount(change.total.after, unit)),
        ("total change", difference(change.total)),
    ]
}

fn to_json(change: &FunctionChange, metric: &str, unit: Unit) -> Value {
    let whole = if unit == Unit::Millionths {
        Unit::MILLION as f64
    } else {
        1.0
    };
    json!({
        "function": change.label,
        "metric": metric,
        "unit": json_unit(unit),
        "self_before": change.own.before / whole,
        "self_after": change.own.after / whole,
        "self_change": change.own.difference() / whole,
        "total_before": change.total.before / whole,
        "total_after": change.total.after / whole,
        "total_change": change.total.difference() / whole,
    })
}

//! `kflame diff`: what grew and what shrank between two profiles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use kflame_analysis::{Difference, Findings};
use kflame_formats::borrow_modules;
use kflame_profile::{Accounting, CannotCompare, Normalise};

use crate::args::OutputArgs;
use crate::input::{Choice, Input, InputArgs, warn_of_unmatched_namesakes};
use crate::run::{Extras, Showing};
use crate::{console, exit};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile and the later one, of any kind that `view` reads, or `-` for standard input. With --after, the earlier runs
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The later runs. The means of the two sides are compared, and a change within their spread is marked
    #[arg(long, value_name = "FILE", num_args = 1..)]
    after: Vec<PathBuf>,

    /// Scale the earlier side to the later one's total, duration or number of calls [default: total for samples, else none]
    #[arg(long, alias = "normalize", value_enum)]
    normalise: Option<Basis>,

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
    if args.after.is_empty() && args.files.len() != 2 {
        return Err(exit::Kind::Usage.error(
            "a comparison needs two sides\n  name two files, or several runs as `A1 A2 --after B1 B2`",
        ));
    }
    let extras = Extras {
        table: true,
        only_text: args.json,
        ..Extras::default()
    };
    let showing = Showing::prepare(&args.output, extras)?;
    let inputs = args.read(args.json || showing.writes_folded_text())?;
    let (mut difference, accounting) = args.compare(inputs)?;
    let both = &mut difference.both;
    args.output.orient(both);
    warn_of_unmatched_namesakes(both);
    if let Some(scaling) = both.scaling(both.shown_metric) {
        console::note(&scaling);
    }
    if difference.is_empty() {
        console::say("no function has changed");
    }
    let findings = Findings {
        table: match args.json {
            true => difference.json(args.top.unwrap_or(usize::MAX)),
            false => difference.table(args.top.unwrap_or(ROWS)),
        },
        // The comparison's own accounting holds both sides, so that the views show the losses of either.
        accounting: Some(accounting),
        ..Findings::default()
    };
    showing.show(&difference.both, &findings)
}

fn name_of(side: &[String]) -> String {
    match side.len() {
        1 => side[0].clone(),
        runs => format!("the mean of {} and {} more", side[0], runs - 1),
    }
}

impl Args {
    fn read(&self, scripts_read: bool) -> anyhow::Result<Vec<Input>> {
        let mut reader = self.input.reader(&self.output, scripts_read);
        let paths = self.files.iter().chain(&self.after);
        let mut inputs: Vec<_> = paths.map(|it| reader.read(it)).collect::<Result<_, _>>()?;
        reader.finish();
        for borrower in 0..inputs.len() {
            for lender in 0..inputs.len() {
                if let Ok([borrower, lender]) = inputs.get_disjoint_mut([borrower, lender]) {
                    borrow_modules(&mut borrower.profile, &lender.profile);
                }
            }
        }
        let mut choice = Choice::new(self.output.metric.as_deref(), self.input.event.as_deref());
        // Folded text comes last, and takes the other files' metric.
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

    /// Also gives the later side's accounting.
    fn compare(&self, inputs: Vec<Input>) -> anyhow::Result<(Difference, Accounting)> {
        let earlier = inputs.len() - self.after.len().max(1);
        let (names, profiles): (Vec<_>, Vec<_>) =
            inputs.into_iter().map(|it| (it.name, it.profile)).unzip();
        let [before, after] = <[_; 2]>::from(names.split_at(earlier)).map(name_of);
        let (normalise, basis) = match self.normalise {
            Some(Basis::Total) => (Some(Normalise::Total), "total"),
            Some(Basis::Time) => (Some(Normalise::Time), "duration"),
            Some(Basis::Calls) => (Some(Normalise::Calls), "count of calls"),
            Some(Basis::None) => (Some(Normalise::None), ""),
            None => (None, ""),
        };
        let explain = |error| match error {
            CannotCompare::NoCommonMetric => anyhow!(
                "{before} and {after} have no metric in common\n  compare two profiles of one command"
            ),
            CannotCompare::NoBasis { before: is_before } => anyhow!(
                "{} has no {basis} to normalise by\n  \
                 save profiles as .pb.gz, which keeps it; or use --normalise total",
                if is_before { &before } else { &after }
            ),
        };
        let mut difference =
            Difference::new(profiles.split_at(earlier).into(), normalise).map_err(explain)?;
        difference.both.title = format!("From {before} to {after}").replace('`', "");
        let mut accounting = profiles[earlier].accounting.clone();
        profiles[earlier + 1..]
            .iter()
            .for_each(|it| accounting.merge(&it.accounting));
        Ok((difference, accounting))
    }
}

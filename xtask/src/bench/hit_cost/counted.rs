//! What it costs to count a hit's stack.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::Place;
use super::case::Case;
use super::table::{Row, Table};
use super::tracer::{Kind, Tracer};
use super::workload::{Timing, Workload};

/// The parts of the benchmark to run.
#[derive(clap::Args)]
pub struct Choice {
    /// For hit-cost, measure only this case; repeatable
    #[arg(long = "case", value_name = "CASE")]
    cases: Vec<Case>,
    /// For hit-cost, measure only these rows; repeatable
    #[arg(long = "row", value_name = "ROWS")]
    rows: Vec<Kind>,
}

impl Choice {
    fn includes(&self, case: Case) -> bool {
        self.cases.is_empty() || self.cases.contains(&case)
    }

    /// The same choice, for the xtask that does the measuring.
    pub fn arguments(&self) -> Vec<String> {
        fn flag(name: &str, value: &impl ValueEnum) -> Option<String> {
            Some(format!(
                "--{name}={}",
                value.to_possible_value()?.get_name()
            ))
        }
        let cases = self.cases.iter().filter_map(|case| flag("case", case));
        let rows = self.rows.iter().filter_map(|kind| flag("row", kind));
        cases.chain(rows).collect()
    }
}

/// A case that cannot be believed does not stop the others.
pub fn measure(choice: &Choice, place: Place, programs: &Path) -> Result<()> {
    let cases = Case::value_variants().iter();
    let results: Vec<_> = cases
        .filter(|&&case| case.runs_in(place) && choice.includes(case))
        .map(|&case| measure_case(case, &choice.rows, place, programs))
        .collect();
    results.into_iter().collect()
}

fn measure_case(case: Case, kinds: &[Kind], place: Place, programs: &Path) -> Result<()> {
    let mut workload = Workload::start(programs, case.plan(place))?;
    let mut tracers = Tracer::all(case, place);
    tracers.retain(|tracer| kinds.is_empty() || kinds.contains(&tracer.kind()));
    let mut table = Table {
        case,
        place,
        baseline: Timing::default(),
        rows: tracers.into_iter().map(Row::new).collect(),
    };
    // The first run fills the caches.
    workload.run()?;
    let mut untraced = workload.run()?;
    for pass in 1..=place.passes() {
        for row in table.rows.iter_mut().filter(|row| row.failure.is_none()) {
            if pass == 1 {
                eprintln!("measuring {}", row.tracer);
            }
            // A machine's speed drifts by more than a hit costs, so only neighbours compare.
            if place == Place::Native {
                table
                    .baseline
                    .add(std::mem::replace(&mut untraced, workload.run()?));
            }
            match row.tracer.trace(case, place, programs, &mut workload) {
                Ok((timing, stats)) => row.add(&timing, &untraced, stats),
                Err(error) => row.failure = Some(format!("{error:#}")),
            }
        }
    }
    table.baseline.add(untraced);
    table.print()?;
    table.check()
}

//! `diff`: the runs of two sides in one profile, and the functions that changed most.

mod figures;
mod table;

use kflame_formats::{json_lines, json_unit};
use kflame_profile::{CannotCompare, Change, Metric, Normalise, Profile, are_event_modifiers};
use serde_json::{Value, json};

use self::figures::{Figure, Figures};

/// One figure of a function on both sides: the means of the runs, with the earlier one scaled.
#[derive(Clone, Copy)]
struct Compared {
    change: Change,
    /// Whether the ranges of the two sides' runs overlap. `None` with one run on each side.
    is_within_spread: Option<bool>,
}

struct Row {
    function: String,
    /// By [`Figure`]. `None` where a side lacks it.
    figures: [Option<Compared>; Figure::ALL.len()],
}

pub struct Difference {
    pub both: Profile,
    /// Those that changed, the largest change first.
    rows: Vec<Row>,
    /// Before and after
    runs: [usize; 2],
    /// Both sides have the costs of single calls.
    is_timed: bool,
}

impl Compared {
    /// Whether the sides differ by more than the rounding of the scale.
    fn has_changed(self) -> bool {
        self.change.strength().abs() > 4.0 * f64::EPSILON
    }
}

impl Row {
    fn get(&self, figure: Figure) -> Option<Compared> {
        self.figures[figure as usize]
    }

    fn size(&self, figure: Figure) -> f64 {
        self.get(figure)
            .map_or(0.0, |it| it.change.difference().abs())
    }

    fn is_timed(&self) -> bool {
        self.get(Figure::Calls).is_some()
    }
}

/// How many samples a run has depends on its length and its rate, so only their shares compare.
/// Each record of a tracepoint, such as `sched:sched_switch`, is rather an event that happened.
fn is_sampled(metric: &Metric) -> bool {
    let is_tracepoint = |event: &str| {
        let after = event.split_once(':').map_or("", |it| it.1);
        !are_event_modifiers(after)
    };
    matches!(&*metric.name, "samples" | "period")
        && !metric.event.as_deref().is_some_and(is_tracepoint)
}

fn sum(runs: &[Profile]) -> Profile {
    let mut sum = runs[0].clone();
    runs[1..].iter().for_each(|it| sum.merge(it));
    sum
}

impl Difference {
    /// Each side has at least one run, and the shown metrics of all are alike.
    pub fn new(
        sides: [&[Profile]; 2],
        normalise: Option<Normalise>,
    ) -> Result<Self, CannotCompare> {
        let (sums, runs) = (sides.map(sum), sides.map(<[_]>::len));
        let normalise =
            normalise.unwrap_or(match is_sampled(&sums[1].metrics()[sums[1].shown_metric]) {
                true => Normalise::Total,
                false => Normalise::None,
            });
        let mut both = Profile::compare(&sums[0], &sums[1], normalise)?;
        both.take_means(runs[0] as u32, runs[1] as u32);
        let scale = both.pair(both.shown_metric).map_or(1.0, |it| it.scale);

        let has_all_costs = |it: &Profile| figures::is_timed(it) || it.total(it.shown_metric) == 0;
        let is_timed =
            sums.iter().any(figures::is_timed) && sides.into_iter().flatten().all(has_all_costs);
        let means = [
            Figures::of(&sums[0], scale / runs[0] as f64, is_timed),
            Figures::of(&sums[1], 1.0 / runs[1] as f64, is_timed),
        ];
        // For the spread, each run is normalised on its own.
        let of_run = |run: &Profile| {
            let basis = run.basis(normalise, run.shown_metric);
            Figures::of(run, if basis > 0.0 { 1.0 / basis } else { 1.0 }, is_timed)
        };
        let each = (runs != [1, 1]).then(|| sides.map(|it| Vec::from_iter(it.iter().map(of_run))));
        let compare = |function: &str, figure| {
            let mean = |runs: &Vec<Figures>| {
                let values = Vec::from_iter(runs.iter().filter_map(|it| it.get(function, figure)));
                (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
            };
            let [before, after] = match (&each, figure) {
                (Some(each), Figure::Mean | Figure::P99) => each.each_ref().map(mean),
                _ => means.each_ref().map(|it| it.get(function, figure)),
            };
            let is_known = figure != Figure::Calls || means.iter().any(|it| it.times(function));
            let range = |runs: &Vec<Figures>| {
                let values = runs.iter().filter_map(|it| it.get(function, figure));
                values.fold((f64::MAX, f64::MIN), |(low, high), it| {
                    (low.min(it), high.max(it))
                })
            };
            let overlap = |[a, b]: [(f64, f64); 2]| a.0 <= b.1 && b.0 <= a.1;
            is_known.then_some(Compared {
                change: Change {
                    before: before?,
                    after: after?,
                },
                is_within_spread: each.as_ref().map(|it| overlap(it.each_ref().map(range))),
            })
        };
        let mut functions = Vec::from_iter(means.iter().flat_map(Figures::functions));
        functions.sort_unstable();
        functions.dedup();
        let rows = functions.into_iter().map(|function| Row {
            function: function.into(),
            figures: Figure::ALL.map(|figure| compare(function, figure)),
        });
        let mut rows = Vec::from_iter(
            rows.filter(|it| it.figures.iter().flatten().any(|it| it.has_changed())),
        );
        // A timed function's sleeps are the scheduler's own time, and only part of its total.
        let [first, second] = match sums.iter().any(figures::is_timed) {
            true => [Figure::Total, Figure::Own],
            false => [Figure::Own, Figure::Total],
        };
        rows.sort_by(|a, b| {
            (b.is_timed().cmp(&a.is_timed()))
                .then(b.size(first).total_cmp(&a.size(first)))
                .then(b.size(second).total_cmp(&a.size(second)))
        });
        Ok(Self {
            both,
            rows,
            runs,
            is_timed,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn metric(&self) -> &Metric {
        &self.both.metrics()[self.both.shown_metric]
    }

    pub fn json(&self, top: usize) -> String {
        let scale = self.both.pair(self.both.shown_metric).map(|it| it.scale);
        let object = |row: &Row| -> Value {
            let mut object = json!({
                "function": row.function,
                "metric": self.metric().name,
                "unit": json_unit(self.metric().unit),
                "scale": scale,
            });
            for figure in Figure::ALL {
                let Some(it) = row.get(figure) else { continue };
                let mut set = |key, value| object[format!("{}_{key}", figure.name())] = value;
                set("before", it.change.before.into());
                set("after", it.change.after.into());
                set("change", it.change.difference().into());
                it.is_within_spread
                    .into_iter()
                    .for_each(|it| set("within_spread", it.into()));
            }
            object
        };
        json_lines(self.rows.iter().take(top).map(object))
    }
}

//! The figures of `cost`: one row for each function, `--by` value and measure.

use std::cmp::Reverse;
use std::collections::HashMap;

use kflame_profile::text::counted;
use kflame_profile::{CallCost, Histogram, Lock, Metric, Profile, SpanCounts, Unit};
use serde_json::{Value, json};

use kflame_formats::json_unit;

/// The normal distribution's two-sided 95% point.
const Z_95: f64 = 1.96;

/// With fewer calls of equal weight than this, their sum is far from normally distributed.
const ENOUGH_CALLS: f64 = 30.0;

/// `calls`, `total` and `own` are scaled by `--every`.
pub struct Row<'a> {
    pub function: &'a str,
    pub by: Option<&'a str>,
    pub metric: &'a Metric,
    pub calls: u64,
    pub measured: u64,
    pub total: u64,
    pub own: u64,
    /// `None` if no call finished.
    pub per_call: Option<PerCall>,
    pub interval: Option<Interval>,
    pub histogram: &'a Histogram,
    /// The share of the time for which the counter ran.
    pub running: f64,
    /// Scaled too, with the unit of its weights.
    pub spans: Option<(SpanCounts, Unit)>,
    pub lock: Option<&'a Lock>,
}

#[derive(Clone, Copy)]
pub struct PerCall {
    pub mean: f64,
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

/// The 95% confidence interval of a scaled total.
#[derive(Clone, Copy)]
pub struct Interval {
    pub low: u64,
    pub high: u64,
    /// It rests on too few calls to be trusted.
    pub rough: bool,
}

/// The function with the most wall time comes first.
pub fn of(profile: &Profile) -> Vec<Row<'_>> {
    fn subject(cost: &CallCost) -> (&str, Option<&str>, u64, Option<&Lock>) {
        (
            &cost.function,
            cost.by.as_deref(),
            cost.every,
            cost.lock.as_ref(),
        )
    }
    let walls = profile
        .call_costs
        .iter()
        .filter(|it| it.metric == "wall" || it.lock.is_some());
    let walls: HashMap<_, _> = walls.map(|it| (subject(it), it.total)).collect();
    let mut costs: Vec<_> = profile.call_costs.iter().collect();
    costs.sort_by_key(|it| (Reverse(walls.get(&subject(it))), subject(it)));
    let rows = costs.into_iter().filter_map(|cost| {
        let metric = profile.metrics().iter().find(|it| it.name == cost.metric)?;
        let weight = profile.metrics().iter().find(|it| it.name == "weight");
        Some(Row::new(
            cost,
            metric,
            weight.map_or(Unit::Count, |it| it.unit),
        ))
    });
    rows.collect()
}

/// Lines for standard error about figures that mean less than they seem to.
pub fn caveats(rows: &[Row]) -> Option<String> {
    let is_rough = |row: &&Row| row.interval.is_some_and(|interval| interval.rough);
    let rough = rows.iter().filter(is_rough).count() as u64;
    (rough > 0).then(|| {
        format!(
            "warning: in {}, too few measured calls carry the total for its interval to mean much\n  \
             run for longer, or lower --every",
            counted(rough, "row")
        )
    })
}

impl Interval {
    /// Each outermost call was picked on its own with chance 1/N, so N(N-1) times the picks' sum of
    /// squares is an unbiased estimate of the variance of the scaled total. A pick's square is
    /// the squares of its calls, and twice the products of each pair of them.
    fn new(measured_total: u64, histogram: &Histogram, every: u64, pair_products: f64) -> Self {
        let (n, sum, squares) = (
            every as f64,
            measured_total as f64,
            histogram.sum_of_squares() + 2.0 * pair_products,
        );
        let margin = (Z_95 * (n * (n - 1.0) * squares).sqrt()).ceil() as u64;
        let total = measured_total.saturating_mul(every);
        Self {
            low: total.saturating_sub(margin).max(measured_total),
            high: total.saturating_add(margin),
            // A few costly calls among many cheap ones are still only a few.
            rough: (histogram.count() as f64) < ENOUGH_CALLS || sum * sum < ENOUGH_CALLS * squares,
        }
    }
}

impl<'a> Row<'a> {
    fn new(cost: &'a CallCost, metric: &'a Metric, weight_unit: Unit) -> Self {
        let (every, histogram) = (cost.every.max(1), &cost.histogram);
        Self {
            function: &cost.function,
            by: cost.by.as_deref(),
            metric,
            calls: cost.calls.saturating_mul(every),
            measured: cost.calls,
            total: cost.total.saturating_mul(every),
            own: cost.own.saturating_mul(every),
            per_call: cost.mean().map(|mean| PerCall {
                mean,
                p50: cost.quantile(0.5),
                p99: cost.quantile(0.99),
                max: cost.max,
            }),
            interval: (every > 1)
                .then(|| Interval::new(cost.total, histogram, every, cost.pair_products)),
            histogram,
            running: cost.running_share.unwrap_or(1.0),
            spans: cost.spans.map(|counts| {
                let open = counts.open.saturating_mul(every);
                let weights = counts
                    .weights
                    .map(|all| all.map(|it| it.saturating_mul(every)));
                (
                    SpanCounts {
                        open,
                        weights,
                        ..counts
                    },
                    weight_unit,
                )
            }),
            lock: cost.lock.as_ref(),
        }
    }

    pub fn json(&self) -> Value {
        let buckets = self.histogram.buckets().filter(|&(_, count)| count > 0);
        let histogram: Vec<_> = buckets
            .map(|(range, count)| json!({"from": range.start(), "to": range.end(), "count": count}))
            .collect();
        let mut row = json!({
            "function": self.function,
            "by": self.by,
            "metric": self.metric.name,
            "unit": json_unit(self.metric.unit),
            "calls": self.calls,
            "total": self.total,
            "self": self.own,
            "mean": self.per_call.map(|it| it.mean),
            "p50": self.per_call.map(|it| it.p50),
            "p99": self.per_call.map(|it| it.p99),
            "max": self.per_call.map(|it| it.max),
            "running_share": self.running,
        });
        if let Some((counts, _)) = self.spans {
            row["open"] = counts.open.into();
            row["unmatched"] = counts.unmatched.into();
            row["begun_twice"] = counts.begun_twice.into();
            if let Some([ended, open]) = counts.weights {
                (row["weight"], row["open_weight"]) = (ended.into(), open.into());
            }
        }
        if let Some(Lock { name, kind }) = self.lock {
            row["lock"] = name.as_ref().unwrap_or(kind).as_str().into();
            row["type"] = kind.as_str().into();
        }
        if let Some(interval) = self.interval {
            row["measured"] = self.measured.into();
            row["total_low"] = interval.low.into();
            row["total_high"] = interval.high.into();
            row["too_few"] = interval.rough.into();
        }
        row["histogram"] = histogram.into();
        row
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    /// Each pick holds `together` calls of its cost.
    fn interval(costs: impl Iterator<Item = u64>, every: u64, together: u64) -> Interval {
        let (mut total, mut histogram) = (0, Histogram::default());
        let mut pair_products = 0.0;
        for (cost, earlier) in costs.flat_map(|cost| (0..together).map(move |it| (cost, it))) {
            total += cost;
            histogram.record(cost);
            pair_products += (cost * cost * earlier) as f64;
        }
        Interval::new(total, &histogram, every, pair_products)
    }

    #[test]
    fn about_95_in_100_intervals_hold_the_true_total() {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let costs = (0..4000).map(|call| if call % 5 == 0 { 9000 } else { 700 });
        for together in [1, 9] {
            let truth = costs.clone().sum::<u64>() * together;
            let held = (0..400)
                .map(|_| {
                    let picks = costs
                        .clone()
                        .filter(|_| random.next_u32().is_multiple_of(10));
                    interval(picks, 10, together)
                })
                .filter(|it| (it.low..=it.high).contains(&truth))
                .count();
            assert!((365..=393).contains(&held), "{held} of 400");
        }
    }

    #[test]
    fn an_interval_that_rests_on_few_calls_is_rough() {
        let cheap = |calls| std::iter::repeat_n(10, calls);
        assert!(interval(cheap(5), 10, 1).rough);
        assert!(!interval(cheap(500), 10, 1).rough);
        assert!(interval(cheap(5), 10, 100).rough);
        let one_costly = interval(cheap(500).chain([1_000_000]), 10, 1);
        assert!(one_costly.rough);
        assert_eq!(one_costly.low, 1_005_000);
    }
}

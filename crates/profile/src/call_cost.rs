use serde::{Deserialize, Serialize};

use crate::Histogram;

/// What the measured calls of one function cost, by one measure. Nothing in it is scaled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallCost {
    pub function: String,
    /// The value of `--by`, as `EXPR=value`.
    pub by: Option<String>,
    /// The name of one of the profile's metrics.
    pub metric: String,
    /// One outermost call in this many was measured; 0 and 1 both mean all.
    pub every: u64,
    pub calls: u64,
    /// With `every`: over each pair of its calls under one outermost call, their costs' product.
    pub pair_products: f64,
    /// With its callees and its unfinished calls. Recursion counts once.
    pub total: u64,
    /// Without the hooked functions that it called.
    pub own: u64,
    /// This, `max` and `histogram` are over finished calls.
    pub sum: u64,
    pub max: u64,
    pub histogram: Histogram,
    /// The share of the time for which the counter ran, if it was multiplexed.
    pub running_share: Option<f64>,
}

impl CallCost {
    pub(crate) fn key(&self) -> (String, Option<String>, String, u64) {
        (
            self.function.clone(),
            self.by.clone(),
            self.metric.clone(),
            self.every.max(1),
        )
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (ours, theirs) in [
            (&mut self.calls, other.calls),
            (&mut self.total, other.total),
            (&mut self.own, other.own),
            (&mut self.sum, other.sum),
        ] {
            *ours = ours.saturating_add(theirs);
        }
        self.pair_products += other.pair_products;
        self.max = self.max.max(other.max);
        self.histogram.merge(&other.histogram);
        let shares = self.running_share.into_iter().chain(other.running_share);
        self.running_share = shares.reduce(f64::min);
    }
}

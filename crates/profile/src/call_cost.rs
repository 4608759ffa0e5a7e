use serde::{Deserialize, Serialize};

use crate::Histogram;

/// What the measured calls of one function cost, by one measure. Nothing in it is scaled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallCost {
    pub function: String,
    /// The values of `--by`, as `EXPR=value, EXPR=value`.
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
    /// Only where the calls are spans from one hook to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spans: Option<SpanCounts>,
    /// Only where the calls are waits for a lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

/// What became of the spans that are not among the calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpanCounts {
    pub open: u64,
    /// Ends with no beginning.
    pub unmatched: u64,
    /// Beginnings whose key was begun again before it had ended.
    pub begun_twice: u64,
    /// Of those that ended, and of those that are open.
    pub weights: Option<[u64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lock {
    /// Only a lock that lies in a variable has one.
    pub name: Option<String>,
    /// Such as `mutex`.
    pub kind: String,
}

impl SpanCounts {
    pub fn plus(self, other: Self) -> Self {
        let weights = self.weights.into_iter().chain(other.weights);
        Self {
            open: self.open.saturating_add(other.open),
            unmatched: self.unmatched.saturating_add(other.unmatched),
            begun_twice: self.begun_twice.saturating_add(other.begun_twice),
            weights: weights.reduce(|a, b| [0, 1].map(|it| a[it].saturating_add(b[it]))),
        }
    }
}

impl CallCost {
    pub(crate) fn key(&self) -> (String, Option<String>, String, u64, Option<Lock>) {
        (
            self.function.clone(),
            self.by.clone(),
            self.metric.clone(),
            self.every.max(1),
            self.lock.clone(),
        )
    }

    /// Of the calls that finished, if any did.
    pub fn mean(&self) -> Option<f64> {
        let finished = self.histogram.count();
        (finished > 0).then(|| self.sum as f64 / finished as f64)
    }

    /// The middle of a bucket may lie above the largest call in it.
    pub fn quantile(&self, share: f64) -> u64 {
        self.histogram.quantile(share).min(self.max)
    }

    pub fn merge(&mut self, other: &Self) {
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
        self.spans = (self.spans.into_iter().chain(other.spans)).reduce(SpanCounts::plus);
    }
}

//! What one run, or the sum of several, has of each function.

use kflame_profile::{CallCost, Lock, Profile};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Figure {
    Own,
    Total,
    Calls,
    Mean,
    P99,
}

impl Figure {
    pub const ALL: [Self; 5] = [Self::Own, Self::Total, Self::Calls, Self::Mean, Self::P99];

    pub fn name(self) -> &'static str {
        ["self", "total", "calls", "mean", "p99"][self as usize]
    }
}

pub(super) struct Figures {
    /// Of the shown metric: each function's own value, and its total.
    in_stacks: FxHashMap<String, [f64; 2]>,
    /// Over all values of `--by`. `calls` and `total` are scaled by `--every`.
    costs: FxHashMap<String, CallCost>,
    /// For what adds up over calls.
    factor: f64,
}

fn costs(profile: &Profile) -> impl Iterator<Item = &CallCost> {
    let metric = &profile.metrics()[profile.shown_metric].name;
    profile
        .call_costs
        .iter()
        .filter(move |it| it.metric == *metric)
}

pub(super) fn is_timed(profile: &Profile) -> bool {
    costs(profile).next().is_some()
}

/// A named lock's row has the function that waited most, which may differ from run to run.
fn subject(cost: &CallCost) -> String {
    match &cost.lock {
        None => cost.function.clone(),
        Some(Lock {
            name: Some(name),
            kind,
        }) => format!("{name} ({kind})"),
        Some(Lock { name: None, kind }) => format!("{kind} in {}", cost.function),
    }
}

impl Figures {
    pub fn of(profile: &Profile, factor: f64, with_costs: bool) -> Self {
        let unit = profile.metrics()[profile.shown_metric].unit;
        let functions = profile.functions(profile.shown_metric).into_iter();
        let in_stacks =
            functions.map(|it| (it.label, [it.own, it.total].map(|it| unit.whole(it as f64))));
        let mut merged = FxHashMap::<_, CallCost>::default();
        for cost in costs(profile).filter(|_| with_costs) {
            let every = cost.every.max(1);
            merged.entry(subject(cost)).or_default().merge(&CallCost {
                calls: cost.calls.saturating_mul(every),
                total: cost.total.saturating_mul(every),
                ..cost.clone()
            });
        }
        Self {
            in_stacks: in_stacks.collect(),
            costs: merged,
            factor,
        }
    }

    /// Some come twice.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.in_stacks
            .keys()
            .chain(self.costs.keys())
            .map(String::as_str)
    }

    pub fn times(&self, function: &str) -> bool {
        self.costs.contains_key(function)
    }

    /// Without a call that finished there is no mean and no p99. The rest are then 0.
    pub fn get(&self, function: &str, figure: Figure) -> Option<f64> {
        let [own, total] = self.in_stacks.get(function).copied().unwrap_or_default();
        let cost = self.costs.get(function);
        let finished = cost.filter(|it| it.histogram.count() > 0);
        match figure {
            Figure::Own => Some(own * self.factor),
            Figure::Total => Some(cost.map_or(total, |it| it.total as f64) * self.factor),
            Figure::Calls => Some(cost.map_or(0.0, |it| it.calls as f64) * self.factor),
            Figure::Mean => cost?.mean(),
            Figure::P99 => finished.map(|it| it.quantile(0.99) as f64),
        }
    }
}

//! Folds the call tree into a row for each function, and for each value of `--by`.

use std::collections::BTreeMap;

use kflame_profile::{CallCost, Histogram, Metric};
use rustc_hash::FxHashMap;

use super::MEASURES;
use super::tree::CallTree;
use crate::bpf::types::{histogram_key, timing_limit};

/// No figure in it is scaled by `every`.
#[derive(Clone, Debug, Default)]
pub struct TimingReport {
    /// Wall time, and then each counter.
    pub measures: Vec<Metric>,
    pub functions: Vec<FunctionCost>,
    /// The time spent in kflame's programs, which is already taken off.
    pub probe_ns: u64,
    /// The same for the kernel's way into them and out, by its time for each call at the start.
    /// `None` if that could not be measured, and is still in the times.
    pub trampoline_ns: Option<u64>,
    /// For each counter, the share of the time that it was counting. Below 1, it was multiplexed.
    pub running_shares: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct FunctionCost {
    pub name: String,
    pub hook: usize,
    /// The values of `by`, as in [`CallCost::by`].
    pub label: Option<String>,
    pub calls: u64,
    /// For each measure.
    pub costs: Vec<Cost>,
}

#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// With its callees and its unfinished calls. Recursion counts once.
    pub total: u64,
    /// Without the hooked functions that it called.
    pub own: u64,
    /// This and the rest are over finished calls.
    pub sum: u64,
    pub max: u64,
    pub histogram: Histogram,
    pub pair_products: f64,
}

impl TimingReport {
    /// The form that a profile keeps: one for each function and measure.
    pub fn call_costs(self, every: u64) -> Vec<CallCost> {
        let mut call_costs = Vec::new();
        for function in self.functions {
            let shares = [1.0].into_iter().chain(self.running_shares.iter().copied());
            for ((cost, metric), share) in
                function.costs.into_iter().zip(&self.measures).zip(shares)
            {
                call_costs.push(CallCost {
                    function: function.name.clone(),
                    by: function.label.clone(),
                    metric: metric.name.clone(),
                    every,
                    calls: function.calls,
                    pair_products: cost.pair_products,
                    total: cost.total,
                    own: cost.own,
                    sum: cost.sum,
                    max: cost.max,
                    histogram: cost.histogram,
                    running_share: (share < 1.0).then_some(share),
                    ..CallCost::default()
                });
            }
        }
        call_costs
    }
}

/// `measures` are indexes into the programs' own. Histograms belong to nodes if `by_node`, and
/// otherwise to hooks.
pub(super) fn by_function(
    tree: &CallTree,
    names: &[String],
    measures: &[usize],
    histograms: &[(histogram_key, u64)],
    by_node: bool,
) -> Vec<FunctionCost> {
    let mut totals: Vec<[u64; MEASURES]> = tree.nodes.iter().map(|node| node.stats.own).collect();
    let mut owns = totals.clone();
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        let Some(parent) = node.parent else { continue };
        for measure in 0..MEASURES {
            totals[parent][measure] += totals[index][measure];
            owns[parent][measure] += node.hook.map_or(node.stats.own[measure], |_| 0);
        }
    }

    let mut rows = BTreeMap::new();
    let mut row_by_owner = FxHashMap::default();
    for (index, node) in tree.nodes.iter().enumerate() {
        // With `$retval`, only its copies have calls.
        let Some(hook) = node.hook.filter(|_| node.stats.calls > 0) else {
            continue;
        };
        let key = (hook, node.label.as_ref());
        row_by_owner.insert(if by_node { node.number } else { hook as u32 }, key);
        let row = rows.entry(key).or_insert_with(|| FunctionCost {
            name: names[hook].clone(),
            hook,
            label: node.label.clone(),
            calls: 0,
            costs: vec![Cost::default(); measures.len()],
        });
        row.calls += node.stats.calls;
        let is_recursive = tree.lineage(index).skip(1).any(|it| it.hook == node.hook);
        for (cost, &measure) in row.costs.iter_mut().zip(measures) {
            cost.total += if is_recursive {
                0
            } else {
                totals[index][measure]
            };
            cost.own += owns[index][measure];
            if let Some(results) = &node.of_results {
                cost.histogram.merge(&results.histograms[measure]);
            }
            cost.sum += node.stats.sum[measure];
            cost.max = cost.max.max(node.stats.max[measure]);
        }
    }
    for (key, count) in histograms {
        let Some(row) = row_by_owner
            .get(&key.owner)
            .and_then(|row| rows.get_mut(row))
        else {
            continue;
        };
        let costs = row.costs.iter_mut().zip(measures);
        let wanted = usize::from(key.measure) % MEASURES;
        for (cost, _) in costs.filter(|&(_, &measure)| measure == wanted) {
            let products = *Histogram::bucket(key.bucket).end() as f64 * *count as f64;
            match u32::from(key.measure) - wanted as u32 {
                0 => cost.histogram.add_to_bucket(key.bucket, *count),
                kind if kind == timing_limit::PRODUCTS.0 => cost.pair_products += products,
                _ => {
                    cost.pair_products += products * 4_f64.powi(timing_limit::LARGE_SHIFT.0 as i32)
                }
            }
        }
    }
    rows.into_values().collect()
}

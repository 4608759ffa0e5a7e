//! Sums the logs of calls whose expressions have `$retval`, under the values that they ended with.

use kflame_profile::Histogram;
use rustc_hash::FxHashMap;

use super::MEASURES;
use crate::bpf::Plain;
use crate::bpf::types::{log_entry, log_header, node_record, node_stats, timing_limit};
use crate::sites::Splits;

/// What one node has gained under one set of values.
#[derive(Clone, Default)]
pub(super) struct Gain {
    pub stats: node_stats,
    /// By measure
    pub histograms: [Histogram; MEASURES],
}

/// By the labels, and then by the node.
pub(super) type Gains = FxHashMap<Vec<String>, FxHashMap<u32, Gain>>;

pub(super) struct Results {
    splits: Splits,
    /// The measures that have histograms
    measures: Vec<usize>,
    /// Each node's outermost call
    roots: FxHashMap<u32, u32>,
    /// By thread slot: the sums beneath outermost calls that have not returned, by node
    pending: FxHashMap<u32, FxHashMap<u32, Gain>>,
    pub gains: Gains,
}

impl Gain {
    pub fn add(&mut self, other: &Self) {
        self.add_stats(&other.stats);
        for (ours, theirs) in self.histograms.iter_mut().zip(&other.histograms) {
            ours.merge(theirs);
        }
    }

    fn add_stats(&mut self, other: &node_stats) {
        self.stats.calls += other.calls;
        for measure in 0..MEASURES {
            self.stats.own[measure] += other.own[measure];
            self.stats.sum[measure] += other.sum[measure];
            self.stats.max[measure] = self.stats.max[measure].max(other.max[measure]);
        }
    }
}

impl Results {
    pub fn new(splits: Splits, measures: Vec<usize>) -> Self {
        Self {
            splits,
            measures,
            roots: FxHashMap::default(),
            pending: FxHashMap::default(),
            gains: Gains::default(),
        }
    }

    pub fn add_node(&mut self, record: &node_record) {
        let root = self.roots.get(&record.key.parent).unwrap_or(&record.node);
        self.roots.insert(record.node, *root);
    }

    pub fn read_record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = log_header::split_from(bytes) else {
            return;
        };
        let pending = self.pending.entry(header.slot).or_default();
        if header.is_first != 0 {
            pending.clear();
        }
        for (entry, _) in body
            .chunks_exact(size_of::<log_entry>())
            .filter_map(log_entry::split_from)
        {
            let gain = pending.entry(entry.node).or_default();
            gain.add_stats(&entry.stats);
            for &measure in self.measures.iter().filter(|_| entry.is_finished != 0) {
                gain.histograms[measure].record(entry.stats.sum[measure]);
            }
        }
        if header.root == timing_limit::NO_NODE.0 {
            return;
        }
        let settled = pending.extract_if(|node, _| self.roots.get(node) == Some(&header.root));
        if header.matches == 0 {
            return settled.for_each(drop);
        }
        let values = header.value.map(u64::to_ne_bytes);
        let (_, labels) = self.splits.read(header.hook, values.as_flattened(), None);
        let gains = self.gains.entry(labels).or_default();
        settled.for_each(|(node, gain)| gains.entry(node).or_default().add(&gain));
    }
}

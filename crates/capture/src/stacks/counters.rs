//! Follows the kernel's stack counters from one reading to the next.

use super::CpuAreas;
use crate::bpf::types::column;

struct Counter {
    id: u32,
    bucket: usize,
    hits: u64,
}

pub(crate) struct Counters(Vec<Counter>, column);

impl Default for Counters {
    fn default() -> Self {
        Self(Vec::new(), column::COLUMN_HITS)
    }
}

impl Counters {
    /// These give weights in place of hits.
    pub fn of_weights() -> Self {
        Self(Vec::new(), column::COLUMN_WEIGHT)
    }

    /// Takes on `new` counters, and gives each counter's bucket with its hits since the last call.
    pub fn gains(
        &mut self,
        new: Vec<(u32, usize)>,
        areas: &CpuAreas,
    ) -> impl Iterator<Item = (usize, u64)> {
        self.0.extend(new.into_iter().map(|(id, bucket)| Counter {
            id,
            bucket,
            hits: 0,
        }));
        self.0.iter_mut().map(|counter| {
            let before = std::mem::replace(&mut counter.hits, areas.total(counter.id, self.1));
            (counter.bucket, counter.hits.wrapping_sub(before))
        })
    }
}

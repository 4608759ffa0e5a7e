//! Follows the kernel's stack counters from one reading to the next.

use super::CpuAreas;

struct Counter {
    id: u32,
    bucket: usize,
    hits: u64,
}

#[derive(Default)]
pub(crate) struct Counters(Vec<Counter>);

impl Counters {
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
            let before = std::mem::replace(&mut counter.hits, areas.hits(counter.id));
            (counter.bucket, counter.hits - before)
        })
    }
}

//! Reads the histograms of `common/histogram.h`.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use libbpf_rs::MapCore;

use crate::bpf::types::{bucket, histogram_key};
use crate::bpf::{Loaded, Mapping};
use crate::error::Error;

pub(crate) struct Histograms {
    buckets: Mapping,
    bucket_room: usize,
    next_bucket: Mapping,
}

impl Histograms {
    pub fn new(object: &Loaded) -> Result<Self, Error> {
        Ok(Self {
            buckets: object.mapping("buckets")?,
            bucket_room: object.map("buckets").max_entries() as usize,
            next_bucket: object.mapping(".data.buckets")?,
        })
    }

    pub fn counts(&self) -> Vec<(histogram_key, u64)> {
        let read = |index: usize| {
            let start = index * size_of::<bucket>();
            // A bucket has its key before its first count.
            let count = self
                .buckets
                .u64(start + offset_of!(bucket, count))
                .load(Acquire);
            let short = |field| self.buckets.u16(start + field).load(Relaxed);
            let key = histogram_key {
                owner: self
                    .buckets
                    .u32(start + offset_of!(histogram_key, owner))
                    .load(Relaxed),
                measure: short(offset_of!(histogram_key, measure)),
                bucket: short(offset_of!(histogram_key, bucket)),
            };
            (count > 0).then_some((key, count))
        };
        (0..self.buckets_used()).filter_map(read).collect()
    }

    pub fn warning(&self) -> Option<String> {
        (self.buckets_used() == self.bucket_room).then(|| "the histograms filled up, so means and percentiles are wrong\n  split by something that has fewer values".into())
    }

    fn buckets_used(&self) -> usize {
        self.bucket_room
            .min(self.next_bucket.u32(0).load(Relaxed) as usize)
    }
}

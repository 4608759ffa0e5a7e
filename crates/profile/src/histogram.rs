use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

const BUCKETS_PER_OCTAVE: u64 = 8;
const LAST_BUCKET: u16 = 495;

/// Counts values in buckets: one for each value below 16, and then eight to each power of two.
/// It is saved as pairs of a bucket's lowest value and its count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Histogram(BTreeMap<u16, u64>);

impl From<Vec<(u64, u64)>> for Histogram {
    fn from(pairs: Vec<(u64, u64)>) -> Self {
        let mut histogram = Self::default();
        for (value, count) in pairs {
            histogram.add_to_bucket(bucket_of(value), count);
        }
        histogram
    }
}

impl From<Histogram> for Vec<(u64, u64)> {
    fn from(histogram: Histogram) -> Self {
        let buckets = histogram.buckets();
        buckets
            .map(|(range, count)| (*range.start(), count))
            .collect()
    }
}

fn bucket_of(value: u64) -> u16 {
    let octave = (value / BUCKETS_PER_OCTAVE).checked_ilog2().unwrap_or(0);
    (u64::from(octave) * BUCKETS_PER_OCTAVE + (value >> octave)) as u16
}

impl Histogram {
    pub fn record(&mut self, value: u64) {
        self.add_to_bucket(bucket_of(value), 1);
    }

    /// For values that were put in buckets elsewhere, by the rule of [`Self::record`].
    pub fn add_to_bucket(&mut self, bucket: u16, count: u64) {
        if count > 0 {
            let held = self.0.entry(bucket.min(LAST_BUCKET)).or_default();
            *held = held.saturating_add(count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&bucket, &count) in &other.0 {
            self.add_to_bucket(bucket, count);
        }
    }

    pub fn count(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }

    /// The buckets that hold anything, in order.
    pub fn buckets(&self) -> impl Iterator<Item = (RangeInclusive<u64>, u64)> {
        (self.0.iter()).map(|(&bucket, &count)| (Self::bucket(bucket), count))
    }

    /// The values that a bucket stands for.
    pub fn bucket(number: u16) -> RangeInclusive<u64> {
        let number = u64::from(number.min(LAST_BUCKET));
        let octave = (number / BUCKETS_PER_OCTAVE).saturating_sub(1);
        let low = (number - octave * BUCKETS_PER_OCTAVE) << octave;
        low..=low + ((1 << octave) - 1)
    }

    /// The middle of the bucket at or below which this share of the values lies; 0 if empty.
    pub fn quantile(&self, share: f64) -> u64 {
        let (rank, mut seen) = ((self.count() as f64 * share).ceil() as u64, 0_u64);
        let found = self.buckets().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= rank
        });
        found.map_or(0, |(range, _)| range.start().midpoint(*range.end()))
    }

    /// Never less than the true sum, since each value counts as its bucket's highest.
    pub fn sum_of_squares(&self) -> f64 {
        let squares = self
            .buckets()
            .map(|(range, count)| (*range.end() as f64).powi(2) * count as f64);
        squares.sum()
    }
}

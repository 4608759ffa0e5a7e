//! Puts a ring's records in time order.
//!
//! A program reads the clock after it has reserved its record. So the ring is nearly in order, and
//! whenever it is empty, every record to come is later than all that have been read.

use std::collections::BTreeMap;

/// While the ring never empties, a record can still overtake this many others.
const HELD_BACK: usize = 4096;

pub(super) struct TimeOrder<T> {
    /// By time, and then by arrival.
    waiting: BTreeMap<(u64, u64), T>,
    arrivals: u64,
}

impl<T> TimeOrder<T> {
    pub fn new() -> Self {
        Self {
            waiting: BTreeMap::new(),
            arrivals: 0,
        }
    }

    /// Gives the earliest record back, if too many are waiting.
    pub fn push(&mut self, time: u64, record: T) -> Option<T> {
        self.arrivals += 1;
        self.waiting.insert((time, self.arrivals), record);
        (self.waiting.len() > HELD_BACK).then(|| self.pop())?
    }

    pub fn pop(&mut self) -> Option<T> {
        self.waiting.pop_first().map(|(_, record)| record)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn late_clocks_come_out_sorted(delays in prop::collection::vec(0..HELD_BACK as u64, 0..10_000)) {
            let records: Vec<_> = (0..).zip(delays).map(|(at, delay)| (at + delay, at)).collect();
            let mut order = TimeOrder::new();
            let mut seen: Vec<_> = records.iter().filter_map(|&it| order.push(it.0, it)).collect();
            seen.extend(std::iter::from_fn(|| order.pop()));
            let mut sorted = records;
            sorted.sort_unstable();
            prop_assert_eq!(seen, sorted);
        }
    }
}

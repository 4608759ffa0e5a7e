//! A run as slices of time, in bounded memory. Neighbours are joined as it grows, so the slices get
//! longer, and always add up to the profile.

use std::sync::Arc;

use super::slice::Slice;

#[derive(Clone)]
pub struct History {
    slices: Vec<Arc<Slice>>,
    most_slices: usize,
    /// A lone slice may be larger: it is no larger than the profile.
    most_bytes: usize,
}

impl Default for History {
    fn default() -> Self {
        Self {
            slices: Vec::new(),
            most_slices: 240,
            most_bytes: 16 << 20,
        }
    }
}

impl History {
    pub fn slices(&self) -> &[Arc<Slice>] {
        &self.slices
    }

    pub fn push(&mut self, slice: Slice) {
        let update = slice.last;
        self.slices.push(Arc::new(slice));
        while self.slices.len() > self.most_slices
            || (self.slices.len() > 1 && self.size() > self.most_bytes)
        {
            // The newest is joined last of all, so that a page can just add it to what it has.
            let older = &self.slices[..self.slices.len() - 1];
            let pairs = older.windows(2).enumerate();
            let shortest = pairs.min_by_key(|(_, pair)| pair[1].last - pair[0].after);
            let first = shortest.map_or(0, |(index, _)| index);
            let second = self.slices.remove(first + 1);
            self.slices[first] = Arc::new(self.slices[first].joined(&second, update));
        }
    }

    fn size(&self) -> usize {
        self.slices.iter().map(|slice| slice.size()).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kflame_profile::{Frame, Metric, Profile};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The state before the first update and after each, which adds to (function, metric).
    fn states(updates: &[Vec<(u8, usize, u64)>]) -> Vec<Profile> {
        let mut states = vec![Profile::new(vec![Metric::count("a"), Metric::count("b")])];
        for gains in updates {
            let mut profile = states[states.len() - 1].clone();
            for &(function, metric, gain) in gains {
                let frame = profile.intern(Frame::kernel(function.to_string()));
                let node = profile.stack(&[frame], function % 2 == 0);
                profile.add(node, metric, gain);
                profile.accounting.hits += 1;
            }
            profile.duration += Duration::from_secs(1);
            states.push(profile);
        }
        states
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn slices_are_exact_and_bounded(
            updates in vec(vec((any::<u8>(), 0..2_usize, prop_oneof![0..300_u64, 0..1_u64 << 50]), 0..12), 1..40),
            most_slices in 1..12_usize,
            most_bytes in 0..2000_usize,
        ) {
            let states = states(&updates);
            let mut history = History { slices: Vec::new(), most_slices, most_bytes };
            for (pair, update) in states.windows(2).zip(1..) {
                history.push(Slice::between(Some(&pair[0]), &pair[1], update));
                prop_assert!(history.slices.len() <= most_slices);
                prop_assert!(history.size() <= most_bytes || history.slices.len() == 1);
            }
            let mut reached = 0;
            for slice in history.slices() {
                prop_assert_eq!(slice.after, reached);
                reached = slice.last;
                let later = &states[slice.last as usize];
                let gained = later.since(&states[slice.after as usize]);
                prop_assert_eq!((slice.end, slice.hits), (later.duration, gained.accounting.hits));
                for (metric, column) in slice.columns.iter().enumerate() {
                    let stacks = gained.stacks(metric).map(|(node, it)| (node.index() as u64, it));
                    prop_assert_eq!(column.gains().collect::<Vec<_>>(), stacks.collect::<Vec<_>>());
                    prop_assert_eq!(column.total, gained.total(metric));
                }
            }
            prop_assert_eq!(reached, updates.len() as u64);
        }
    }

    #[test]
    fn a_long_run_is_sliced_evenly() {
        let (mut history, profile) = (History::default(), &states(&[])[0]);
        for update in 1..=10_000 {
            history.push(Slice::between(Some(profile), profile, update));
        }
        let longest = history.slices().iter().map(|it| it.last - it.after).max();
        assert_eq!(history.slices().len(), 240);
        assert!(longest.unwrap() <= 2 * 10_000 / 240);
    }
}

use kflame_profile::Histogram;
use proptest::prelude::*;

fn value() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #[test]
    fn a_value_lies_in_its_own_narrow_bucket(value in prop_oneof![value(), Just(u64::MAX)]) {
        let mut histogram = Histogram::default();
        histogram.record(value);
        let (range, count) = histogram.buckets().next().unwrap();
        prop_assert!(range.contains(&value) && count == 1);
        prop_assert!(range.end() - range.start() <= value / 8);
        prop_assert!(value >= 16 || range.start() == range.end());
    }

    #[test]
    fn quantiles_follow_the_sorted_values(mut values in prop::collection::vec(value(), 1..200), percent in 1..=100usize) {
        let mut histogram = Histogram::default();
        values.iter().for_each(|&value| histogram.record(value));
        values.sort_unstable();
        let share = percent as f64 / 100.0;
        let truth = values[(values.len() as f64 * share).ceil() as usize - 1];
        prop_assert!(histogram.quantile(share).abs_diff(truth) <= truth / 8);
    }
}

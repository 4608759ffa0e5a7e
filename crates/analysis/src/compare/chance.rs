//! What chance alone can do to a share of samples.

use std::ops::RangeInclusive;

const Z_95: f64 = 1.96;

/// The most that a table may risk a false mark, over all its rows.
const FALSE_ALARMS: f64 = 0.01;

/// `hits` of `draws` samples. There is at least one draw.
#[derive(Clone, Copy, Debug)]
pub struct Proportion {
    hits: f64,
    draws: f64,
}

impl Proportion {
    pub fn new(hits: u64, draws: u64) -> Option<Self> {
        (draws > 0).then(|| Self {
            hits: hits.min(draws) as f64,
            draws: draws as f64,
        })
    }

    pub fn share(self) -> f64 {
        self.hits / self.draws
    }

    /// Wilson's 95% interval, which stays sound with no hits, or nothing but hits.
    pub fn interval(self) -> (f64, f64) {
        let (share, pull) = (self.share(), Z_95 * Z_95 / self.draws);
        let middle = (share + pull / 2.0) / (1.0 + pull);
        let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt() / (1.0 + pull);
        (
            (middle - reach).clamp(0.0, share),
            (middle + reach).clamp(share, 1.0),
        )
    }

    /// Whether no true share in `range` explains it, when `tests` such questions are asked at once.
    /// Chernoff's bound on the binomial tail holds for any count, as a normal curve would not.
    pub fn rules_out(self, range: &RangeInclusive<f64>, tests: usize) -> bool {
        let share = self.share();
        let nearest = share.max(*range.start()).min(*range.end());
        let term = |seen: f64, due: f64| match seen > 0.0 {
            true => seen * (seen / due).ln(),
            false => 0.0,
        };
        let divergence = term(share, nearest) + term(1.0 - share, 1.0 - nearest);
        self.draws * divergence > (2.0 * tests as f64 / FALSE_ALARMS).ln()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The exact binomial probability of the outcomes that are `wanted`.
    fn probability(draws: u64, truth: f64, wanted: impl Fn(Proportion) -> bool) -> f64 {
        let mut log_mass = draws as f64 * (1.0 - truth).ln();
        let mut sum = 0.0;
        for hits in 0..=draws {
            if wanted(Proportion::new(hits, draws).unwrap()) {
                sum += log_mass.exp();
            }
            log_mass += ((draws - hits) as f64 / (hits + 1) as f64 * truth / (1.0 - truth)).ln();
        }
        sum
    }

    #[test]
    fn the_interval_is_wilsons() {
        for (hits, draws, low, high) in [(81, 263, 0.2553, 0.3662), (0, 20, 0.0, 0.1611)] {
            let found = Proportion::new(hits, draws).unwrap().interval();
            assert!(
                (found.0 - low).abs() + (found.1 - high).abs() < 2e-4,
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_gap_is_found_once_there_are_enough_samples() {
        let power = |draws| probability(draws, 0.35, |it| it.rules_out(&(0.25..=0.25), 10));
        assert!(power(20) < 0.01);
        assert!(power(1000) > 0.99);
    }

    proptest! {
        #[test]
        fn false_marks_are_rare(draws in 1..2000u64, rarity in 0.01..9.0f64, tests in 1..200usize) {
            let truth = (-rarity).exp();
            let risk = probability(draws, truth, |it| it.rules_out(&(truth..=truth), tests));
            prop_assert!(risk * tests as f64 <= FALSE_ALARMS);
        }

        #[test]
        fn the_interval_holds_the_truth_19_times_in_20(draws in 200..2000u64, truth in 0.1..0.9) {
            let holds = |it: Proportion| (it.interval().0..=it.interval().1).contains(&truth);
            prop_assert!((probability(draws, truth, holds) - 0.95).abs() < 0.015);
        }

        #[test]
        fn a_share_in_the_interval_is_never_marked(hits in 0..50u64, misses in 1..5000u64, at in 0.0..=1.0) {
            let seen = Proportion::new(hits, hits + misses).unwrap();
            let (low, high) = seen.interval();
            let truth = low + at * (high - low);
            prop_assert!(!seen.rules_out(&(truth..=truth), 1));
        }
    }
}

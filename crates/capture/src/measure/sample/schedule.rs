//! When samples are taken. Nothing is re-armed, which would throw away the period under way.

use std::hash::{BuildHasher, RandomState};

const TIMERS_PER_CPU: usize = 4;
/// The threshold under which 32 random bits always fall.
pub(super) const KEEP_ALL: u64 = 1 << 32;

/// A number from 0 up to 1.
pub(super) fn random_fraction() -> f64 {
    (RandomState::new().hash_one(()) >> 11) as f64 / (1u64 << 53) as f64
}

/// The periods, in nanoseconds, of timers of unrelated rates that add up to `hertz`.
pub(super) fn jittered_timers(hertz: u32, mut random: impl FnMut() -> f64) -> Vec<u64> {
    let shares: [f64; TIMERS_PER_CPU] = std::array::from_fn(|_| 1.0 + random());
    let whole: f64 = shares.iter().sum();
    let period = |share: &f64| (1e9 * whole / share / f64::from(hertz)).round() as u64;
    shares.iter().map(period).collect()
}

/// A shorter period for a counter, and the threshold that keeps enough of its overflows to give
/// one sample in `period` events. Software events are cheap enough to draw lots for each.
pub(super) fn thinned_counter(period: u32, software: bool, random: f64) -> (u64, u64) {
    let step = match software {
        true => 1,
        false => ((f64::from(period) * (1.0 + random) / 3.0) as u64).max(1),
    };
    (step, step * KEEP_ALL / u64::from(period))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn timers_add_up_to_the_rate(hertz in 1..=100_000u32, draws in [0.0..1.0, 0.0..1.0, 0.0..1.0, 0.0..1.0]) {
            let mut draws = draws.into_iter();
            let periods = jittered_timers(hertz, || draws.next().unwrap());
            let rate: f64 = periods.iter().map(|&period| 1e9 / period as f64).sum();
            prop_assert!((rate / f64::from(hertz) - 1.0).abs() < 1e-4);
        }

        #[test]
        fn thinning_keeps_the_mean_period(period in 1..10_000_000u32, software: bool, draw in 0.0..1.0) {
            let (step, keep_below) = thinned_counter(period, software, draw);
            let mean = step as f64 * KEEP_ALL as f64 / keep_below as f64;
            prop_assert!((mean / f64::from(period) - 1.0).abs() < 0.003);
        }
    }
}

//! Sets each function's exact share against its sampled one.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::chance::Proportion;
use super::tally::Tally;

/// The two sides do not start and stop at quite the same moment.
const TOLERANCE: f64 = 0.02;
/// What stays in the times of the hooks' cost is taken to be at most this many times what was taken off.
const TRAMPOLINE_FACTOR: f64 = 2.0;
const FEWEST_EXPECTED_SAMPLES: f64 = 5.0;

/// What the functions were measured in.
pub struct Run {
    /// Its length, times the number of CPUs.
    pub cpu_ns: u64,
    pub samples_due: u64,
    pub probe_ns_per_call: f64,
}

/// What a share is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whole {
    Functions,
    Cpus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Agree,
    Disagree,
    TooFewSamples,
    CallsTooShort,
}

pub struct Share {
    /// `None` for all the functions together.
    pub function: Option<String>,
    pub whole: Whole,
    pub cpu_ns: u64,
    pub samples: u64,
    pub exact: f64,
    pub sampled: Option<Proportion>,
    pub verdict: Verdict,
}

/// A time, and by how much the hooks may have put it off.
#[derive(Clone, Copy)]
struct Time {
    ns: f64,
    slack: f64,
}

impl Time {
    fn of(tally: &Tally, run: &Run) -> Self {
        let ns = tally.cpu_ns as f64;
        let trampolines = tally.hooked_calls as f64 * run.probe_ns_per_call * TRAMPOLINE_FACTOR;
        Self {
            ns,
            slack: ns * TOLERANCE + trampolines,
        }
    }

    fn least(self) -> f64 {
        (self.ns - self.slack).max(0.0)
    }

    fn most(self) -> f64 {
        self.ns + self.slack
    }
}

/// A row for each function that ran, the costliest first, and one for their sum. A function that
/// ran alone would be all of its whole, so it gets only the second kind.
pub fn of(mut tallies: Vec<Tally>, run: &Run) -> Vec<Share> {
    tallies.retain(|it| it.cpu_ns > 0 || it.samples > 0);
    tallies.sort_by_key(|it| Reverse(it.cpu_ns));
    let sum = |field: fn(&Tally) -> u64| tallies.iter().map(field).sum();
    let all = Tally {
        function: String::new(),
        cpu_ns: sum(|it| it.cpu_ns),
        hooked_calls: sum(|it| it.hooked_calls),
        samples: sum(|it| it.samples),
    };
    let (parts, alone) = match &tallies[..] {
        [] => return Vec::new(),
        [alone] => (&[][..], Some(alone.function.clone())),
        parts => (parts, None),
    };
    let row = |function, whole, tally: &Tally, range: RangeInclusive<f64>| {
        let (whole_ns, draws) = match whole {
            Whole::Functions => (all.cpu_ns, all.samples),
            Whole::Cpus => (run.cpu_ns, run.samples_due),
        };
        let time = Time::of(tally, run);
        let exact = ratio(time.ns, whole_ns as f64);
        let sampled = Proportion::new(tally.samples, draws);
        let verdict = if sampled.is_some_and(|it| it.rules_out(&range, parts.len() + 1)) {
            Verdict::Disagree
        } else if time.slack > time.ns / 2.0 {
            Verdict::CallsTooShort
        } else if exact * (draws as f64) < FEWEST_EXPECTED_SAMPLES {
            Verdict::TooFewSamples
        } else {
            Verdict::Agree
        };
        Share {
            function,
            whole,
            cpu_ns: tally.cpu_ns,
            samples: tally.samples,
            exact,
            sampled,
            verdict,
        }
    };

    let times = || parts.iter().map(|it| Time::of(it, run));
    let least: f64 = times().map(Time::least).sum();
    let most: f64 = times().map(Time::most).sum();
    let part = |(tally, time): (&Tally, Time)| {
        let low = ratio(time.least(), most - time.most() + time.least());
        let high = ratio(time.most(), least - time.least() + time.most());
        let function = Some(tally.function.clone());
        row(function, Whole::Functions, tally, low..=high)
    };
    let mut rows: Vec<_> = parts.iter().zip(times()).map(part).collect();
    let time = Time::of(&all, run);
    let [low, high] = [time.least(), time.most()].map(|ns| ratio(ns, run.cpu_ns as f64));
    rows.push(row(alone, Whole::Cpus, &all, low..=high));
    rows
}

fn ratio(part: f64, whole: f64) -> f64 {
    match part > 0.0 {
        true => (part / whole).min(1.0),
        false => 0.0,
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::Verdict::*;
    use super::*;

    /// Each function's milliseconds, calls and samples, in `seconds` of CPU time at 1,000 Hz.
    pub fn rows(functions: &[(u64, u64, u64)], seconds: u64) -> Vec<Share> {
        let tally = |&(ms, hooked_calls, samples): &(u64, u64, u64)| Tally {
            function: "f".into(),
            cpu_ns: ms * 1_000_000,
            hooked_calls,
            samples,
        };
        let run = Run {
            cpu_ns: seconds * 1_000_000_000,
            samples_due: seconds * 1000,
            probe_ns_per_call: 100.0,
        };
        of(functions.iter().map(tally).collect(), &run)
    }

    fn verdicts(functions: &[(u64, u64, u64)]) -> Vec<Verdict> {
        rows(functions, 100).iter().map(|it| it.verdict).collect()
    }

    #[test]
    fn only_a_gap_beyond_chance_is_marked() {
        assert_eq!(verdicts(&[(750, 9, 720), (250, 9, 280)]), [Agree; 3]);
        let in_step = verdicts(&[(750, 9, 1000), (250, 9, 0)]);
        assert_eq!(in_step, [Disagree, Disagree, Agree]);
    }

    #[test]
    fn samples_lost_evenly_mark_only_the_sum() {
        let halved = verdicts(&[(750, 9, 375), (250, 9, 125)]);
        assert_eq!(halved, [Agree, Agree, Disagree]);
        let unseen = verdicts(&[(750, 9, 0), (250, 9, 0)]);
        assert_eq!(unseen, [TooFewSamples, TooFewSamples, Disagree]);
    }

    #[test]
    fn a_lone_function_is_set_against_the_cpus() {
        assert_eq!(verdicts(&[(500, 9, 0), (0, 0, 0)]), [Disagree]);
        assert_eq!(verdicts(&[(100_000, 9, 99_990)]), [Agree]);
        assert_eq!(verdicts(&[(2, 9, 0)]), [TooFewSamples]);
        assert_eq!(verdicts(&[(0, 0, 50)]), [Disagree]);
        assert_eq!(verdicts(&[(0, 0, 0)]), []);
    }

    #[test]
    fn the_hooks_own_cost_is_not_blamed_on_sampling() {
        assert_eq!(verdicts(&[(1000, 4_000_000, 300)]), [CallsTooShort]);
        assert_eq!(verdicts(&[(1000, 4_000, 300)]), [Disagree]);
    }
}

//! Measures one step again and again, until no callee that could change its verdict is unhooked.

use kflame_kernel::Function;
use kflame_profile::Profile;

use super::sampling::Sighting;
use super::split::{self, Name, Split};

/// How often one step is measured again because it showed a callee that was not hooked.
const MAX_RETRIES: usize = 4;

/// How long calls through pointers are looked for before a function is blamed for its own cost.
const MOST_SAMPLING_ROUNDS: usize = 10;

/// What can be done to the last function of a path.
pub trait Rounds {
    fn time(&mut self) -> anyhow::Result<Round>;
    fn sample(&mut self, most_rounds: usize) -> anyhow::Result<Sighting>;
    /// Tells whether any was new.
    fn hook(&mut self, callees: &[Name]) -> bool;
}

/// A round goes on until the path has cost something, or the run ends.
pub enum Round {
    Cost(Split),
    /// Calls were made along the path, and the metric stayed at 0.
    NoCost,
    NoCalls,
}

impl Round {
    pub fn of(profile: &Profile, metric_index: usize, path: &[Function]) -> Self {
        let split = split::of(profile, metric_index, path);
        let shows_path = |index| split::of(profile, index, path).total > 0;
        if split.total > 0 {
            Self::Cost(split)
        } else if (0..profile.metrics().len()).any(shows_path) {
            Self::NoCost
        } else {
            Self::NoCalls
        }
    }
}

pub enum Outcome {
    /// Unless `thorough`, the split's own cost may hold callees that no sample showed.
    Measured {
        split: Split,
        thorough: bool,
    },
    RunEnded,
    /// The run ended, and none of the calls until then had cost anything.
    NoCost,
    /// Every round showed new callees.
    Unsettled,
}

pub fn settle(rounds: &mut impl Rounds, calls_through_pointers: bool) -> anyhow::Result<Outcome> {
    let mut thorough = true;
    if calls_through_pointers {
        let seen = rounds.sample(1)?;
        rounds.hook(&seen.callees);
        thorough = seen.thorough;
    }
    let (mut latest, mut failure) = (None, Outcome::Unsettled);
    for _ in 0..=MAX_RETRIES {
        let split = match rounds.time()? {
            Round::Cost(split) => split,
            Round::NoCost if latest.is_none() => return Ok(Outcome::NoCost),
            Round::NoCost | Round::NoCalls => {
                failure = Outcome::RunEnded;
                break;
            }
        };
        let callees: Vec<_> = split.callees.iter().map(|it| it.0.clone()).collect();
        let mut more = rounds.hook(&callees);
        if !thorough && split.costliest().is_none() {
            let seen = rounds.sample(MOST_SAMPLING_ROUNDS)?;
            more |= rounds.hook(&seen.callees);
            thorough = seen.thorough;
        }
        if !more {
            return Ok(Outcome::Measured { split, thorough });
        }
        latest = Some(split);
    }
    // The callees that were never timed lie in its own cost, so it cannot be blamed for that.
    let leads_on = latest.filter(|split| split.costliest().is_some());
    Ok(leads_on.map_or(failure, |split| Outcome::Measured { split, thorough }))
}

#[cfg(test)]
mod tests {
    use kflame_profile::Metric;

    use super::*;

    /// A function whose whole cost lies in `hidden`, which only long sampling finds.
    struct Script {
        rounds_left: usize,
        /// sampling finds another callee each time, and never the costly one.
        endless: bool,
        hooked: Vec<Name>,
    }

    fn named(name: &str) -> Name {
        Name {
            name: name.into(),
            module: None,
            address: 0,
        }
    }

    impl Rounds for Script {
        fn time(&mut self) -> anyhow::Result<Round> {
            let Some(left) = self.rounds_left.checked_sub(1) else {
                return Ok(Round::NoCost);
            };
            self.rounds_left = left;
            let found = self.hooked.contains(&named("hidden"));
            Ok(Round::Cost(Split {
                total: 9,
                own: if found { 0 } else { 9 },
                callees: Vec::from_iter(found.then(|| (named("hidden"), 9))),
            }))
        }

        fn sample(&mut self, most_rounds: usize) -> anyhow::Result<Sighting> {
            let callee = match self.endless {
                true => named(&self.hooked.len().to_string()),
                false => named("hidden"),
            };
            Ok(Sighting {
                callees: Vec::from_iter((most_rounds > 1).then_some(callee)),
                thorough: most_rounds > 1 && !self.endless,
            })
        }

        fn hook(&mut self, callees: &[Name]) -> bool {
            let is_new = callees.iter().any(|it| !self.hooked.contains(it));
            self.hooked.extend_from_slice(callees);
            is_new
        }
    }

    fn outcome(rounds_left: usize, endless: bool) -> Outcome {
        let mut script = Script {
            rounds_left,
            endless,
            hooked: Vec::new(),
        };
        settle(&mut script, true).unwrap()
    }

    #[test]
    fn no_function_is_blamed_while_a_callee_is_still_untimed() {
        assert!(matches!(outcome(1, false), Outcome::RunEnded));
        assert!(matches!(outcome(99, true), Outcome::Unsettled));
        assert!(matches!(outcome(2, false), Outcome::Measured { split, .. } if split.own == 0));
    }

    #[test]
    fn calls_that_cost_nothing_are_told_from_no_calls() {
        let mut profile = split::tests::profile(&[("called", 5)]);
        profile.add_metric(Metric::count("page-faults"));
        let round = |metric, path| Round::of(&profile, metric, &split::tests::path(path));
        assert!(matches!(round(0, "called"), Round::Cost(split) if split.total == 5));
        assert!(matches!(round(1, "called"), Round::NoCost));
        assert!(matches!(round(1, "idle"), Round::NoCalls));
        assert!(matches!(outcome(0, false), Outcome::NoCost));
    }
}

//! Samples stacks, to see where a function's calls through pointers go.

use kflame_capture::{Capture, SampleOptions, Sampler};
use kflame_kernel::Function;
use kflame_profile::{Metric, Profile};

use super::split::{self, Name};
use super::{Clock, Drill};

const HERTZ: u32 = 999;

/// A callee with a fifth of the time is then overlooked once in a thousand runs.
const ENOUGH_SAMPLES: u64 = 30;

/// How many callees are tried that were not seen along the whole path.
const MOST_GUESSES: usize = 4;

#[derive(Default)]
pub struct Sighting {
    pub callees: Vec<Name>,
    /// There were enough samples along the path to show any callee that matters.
    pub thorough: bool,
}

impl Drill<'_> {
    /// Samples for one round, and for up to `most_rounds` while there are too few samples.
    /// `path` must lack the steps that leave the stack by a tail call.
    pub(super) fn sample(
        &self,
        path: &[Function],
        most_rounds: usize,
        clock: &mut dyn Clock,
    ) -> anyhow::Result<Sighting> {
        let options = SampleOptions::beside(&self.options, HERTZ, true);
        let mut sampler = match Sampler::start(self.kernel, &options, clock) {
            Err(_) if clock.cancelled() => return Ok(Sighting::default()),
            started => started?,
        };
        let mut profile = Profile::new(vec![Metric::count("samples")]);
        for _ in 0..most_rounds {
            let goes_on = clock.sleep(self.round);
            sampler.collect(&mut profile);
            if !goes_on || sighting(&profile, path).thorough {
                break;
            }
        }
        sampler.stop();
        sampler.collect(&mut profile);
        Ok(sighting(&profile, path))
    }
}

/// The last function's callees under other callers are worth a try, but prove nothing of the path.
/// Timing shows which of them are on it.
fn sighting(profile: &Profile, path: &[Function]) -> Sighting {
    let along = split::of(profile, 0, path);
    let anywhere = split::of(profile, 0, &path[path.len().saturating_sub(1)..]);
    let guesses = anywhere.callees.into_iter().take(MOST_GUESSES);
    let callees = along.callees.into_iter().chain(guesses);
    Sighting {
        callees: callees.map(|(name, _)| name).collect(),
        thorough: along.total >= ENOUGH_SAMPLES,
    }
}

#[cfg(test)]
mod tests {
    use super::split::tests::{path, profile};
    use super::*;

    #[test]
    fn samples_from_other_callers_give_guesses_and_no_certainty() {
        let profile = profile(&[("root last", 3), ("other last callee", 100)]);
        let seen = sighting(&profile, &path("root last"));
        assert!(matches!(&seen.callees[..], [only] if only.name == "callee"));
        assert!(!seen.thorough);
        assert!(sighting(&profile, &path("other last")).thorough);
    }
}

//! Samples stacks, to see where a function's calls through pointers go.

use kflame_capture::{Pace, Progress, SampleOptions, Sampler};
use kflame_kernel::Function;
use kflame_profile::{Metric, Profile};

use super::Drill;
use super::split::{self, Name};
use crate::run::Clock;

const HERTZ: u32 = 999;

/// A callee with a fifth of the time is then overlooked once in a thousand runs.
const ENOUGH_SAMPLES: u64 = 30;

/// How many callees are tried that were not seen along the whole path.
const MOST_GUESSES: usize = 4;

#[derive(Default)]
pub struct Sighting {
    pub callees: Vec<Name>,
    /// There were enough samples to show any callee that matters.
    pub thorough: bool,
}

impl Drill<'_> {
    /// Samples for one slice, and for up to `most_slices` while there are too few samples.
    pub(super) fn scout(
        &self,
        path: &[Function],
        most_slices: usize,
        clock: &mut Clock,
    ) -> anyhow::Result<Sighting> {
        let options = SampleOptions {
            pace: Pace::Timer { hertz: HERTZ },
            jitter: true,
            scope: self.options.hooks.scope.clone(),
            depth: self.options.depth,
            offsets: false,
            user: false,
            beneath: Vec::new(),
        };
        let mut sampler = match Sampler::start(self.kernel, &options, clock) {
            Err(_) if clock.cancelled() => return Ok(Sighting::default()),
            started => started?,
        };
        let mut profile = Profile::new(vec![Metric::count("samples")]);
        for _ in 0..most_slices {
            let goes_on = clock.sleep(self.slice);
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

/// A step that ended in a tail call is on no stack, so the last function alone is looked for too.
/// Timing shows which of those callees are on the path.
fn sighting(profile: &Profile, path: &[Function]) -> Sighting {
    let along = split::of(profile, 0, path);
    let anywhere = split::of(profile, 0, &path[path.len().saturating_sub(1)..]);
    let guesses = anywhere.callees.into_iter().take(MOST_GUESSES);
    let callees = along.callees.into_iter().chain(guesses);
    Sighting {
        callees: callees.map(|(name, _)| name).collect(),
        thorough: anywhere.total >= ENOUGH_SAMPLES,
    }
}

#[cfg(test)]
mod tests {
    use kflame_profile::Frame;

    use super::*;

    #[test]
    fn a_tail_call_on_the_path_hides_no_callee() {
        let mut profile = Profile::new(vec![Metric::count("samples")]);
        let frames = ["root", "last", "callee"].map(|it| profile.intern(Frame::kernel(it)));
        let node = profile.stack(&frames, false);
        profile.add(node, 0, 3);
        let path = ["root", "jumps", "last"].map(|name| Function {
            name: name.into(),
            module: None,
            address: 0,
            namesake: None,
            unique_name: true,
            by_glob: false,
        });
        let seen = sighting(&profile, &path);
        assert_eq!(seen.callees, [("callee".into(), None)]);
        assert!(!seen.thorough);
    }
}

//! The life of every capture: set up, attach, count, stop, and account for each hit.

pub(crate) mod losses;
mod probes;
mod scope;
mod setup;

use kflame_profile::{Accounting, Profile};

use crate::bpf::{Reader, RingThread, wait_for_running_programs};
use crate::error::Error;
use crate::options::Progress;
pub(crate) use probes::Probes;
pub(crate) use setup::Setup;

/// Something that is attached and counting. Dropping it detaches.
pub trait Capture: Send {
    /// What it is attached to, such as `2 functions by fentry`.
    fn attached(&self) -> String;

    /// Adds what is new since the last call, and sets the accounting. It must be the same profile
    /// each time.
    fn collect(&mut self, profile: &mut Profile);

    /// Ends counting, and waits for hits that are under way. The next `collect` is the last word.
    fn stop(&mut self);

    /// What has gone wrong since the last call.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// A warning for each cause for which the result lacks something, once it has stopped.
    fn losses(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What is particular to one kind of capture. A [`Session`] calls these in this order.
pub(crate) trait Measure: Send {
    /// It reads the ring, on a thread of its own.
    type Consumer: Reader;

    /// Counting is about to go on.
    fn starting(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn attached(&self, probes: &Probes) -> String {
        probes.description()
    }

    /// Takes in CPUs that have come online. Gives a warning if it cannot.
    fn follow_cpus(&mut self, _: &Probes) -> Option<String> {
        None
    }

    /// Takes what has reached user space, and accounts for all hits so far.
    fn account(&mut self, probes: &Probes, consumer: &RingThread<Self::Consumer>) -> Accounting;

    /// Adds what `account` has taken since the last call.
    fn add_to(&mut self, _: &mut Profile) {}

    /// Counting has just gone off. It may give a warning.
    fn stopping(&mut self, _: &mut RingThread<Self::Consumer>) -> Option<String> {
        None
    }

    /// Every hit has arrived. Gives the last warnings.
    fn finish(
        &mut self,
        probes: &Probes,
        consumer: &mut Self::Consumer,
        accounting: &mut Accounting,
    ) -> Vec<String>;

    /// As [`Capture::losses`], but for those of the helpers.
    fn losses(&self, probes: &Probes) -> Vec<String>;
}

/// A running measure.
#[expect(private_bounds, reason = "only this crate defines measures")]
pub struct Session<M: Measure> {
    pub(crate) probes: Probes,
    pub(crate) consumer: RingThread<M::Consumer>,
    pub(crate) measure: M,
    final_accounting: Option<Accounting>,
    warnings: Vec<String>,
}

#[expect(private_bounds, reason = "only this crate defines measures")]
impl<M: Measure> Session<M> {
    /// Starts counting, on all hooks at once.
    pub(crate) fn start(
        mut probes: Probes,
        consumer: RingThread<M::Consumer>,
        mut measure: M,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        if let Some(note) = probes.inexactness() {
            progress.note(&note);
        }
        measure.starting()?;
        probes.start();
        Ok(Self {
            probes,
            consumer,
            measure,
            final_accounting: None,
            warnings: Vec::new(),
        })
    }

    /// While counting goes on, hits that are still on their way are left for the next call.
    pub fn accounting(&mut self) -> Accounting {
        self.final_accounting.clone().unwrap_or_else(|| {
            self.warnings.extend(self.measure.follow_cpus(&self.probes));
            let so_far = self.account();
            Accounting {
                hits: so_far.counted + so_far.lost + so_far.skipped,
                ..so_far
            }
        })
    }

    fn account(&mut self) -> Accounting {
        Accounting {
            helper_misses: self.probes.helper_misses(),
            ..self.measure.account(&self.probes, &self.consumer)
        }
    }
}

impl<M: Measure> Capture for Session<M> {
    fn attached(&self) -> String {
        self.measure.attached(&self.probes)
    }

    fn collect(&mut self, profile: &mut Profile) {
        profile.accounting = self.accounting();
        self.measure.add_to(profile);
    }

    fn stop(&mut self) {
        self.probes.stop();
        self.warnings
            .extend(self.measure.stopping(&mut self.consumer));
        self.warnings.extend(self.measure.follow_cpus(&self.probes));
        let mut accounting = settle(|| {
            self.consumer.drain();
            self.account()
        });
        let consumer = &mut self.consumer.reader();
        self.warnings
            .extend(self.measure.finish(&self.probes, consumer, &mut accounting));
        self.final_accounting = Some(accounting);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        [
            self.probes.take_warnings(),
            std::mem::take(&mut self.warnings),
        ]
        .concat()
    }

    fn losses(&self) -> Vec<String> {
        [
            self.measure.losses(&self.probes),
            self.probes.helper_losses(),
        ]
        .concat()
    }
}

/// The final accounting, once counting is off.
fn settle(mut account: impl FnMut() -> Accounting) -> Accounting {
    let shortfall = |it: &Accounting| it.hits.saturating_sub(it.counted + it.lost + it.skipped);
    let mut accounting = account();
    // A program may be halfway through a hit, or even preempted there.
    if shortfall(&accounting) > 0 && wait_for_running_programs().is_ok() {
        accounting = account();
    }
    accounting.unaccounted = shortfall(&accounting);
    accounting
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_that_never_arrive_are_not_blamed_on_the_ring() {
        let accounting = settle(|| Accounting {
            hits: 10,
            counted: 6,
            lost: 1,
            ..Accounting::default()
        });
        assert_eq!((accounting.lost, accounting.unaccounted), (1, 3));
    }
}

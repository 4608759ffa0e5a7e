//! What `callers` and `events` share: programs on a set of sites, and the stats that they keep.

mod facts;
mod setup;

use std::sync::Arc;

use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, TargetHits};

use crate::bpf::{Control, Loaded, types, wait_for_running_programs};
use crate::error::Error;
use crate::hook::{Helper, Helpers, Hooks};
use crate::losses::{self, Remedies};
use crate::options::{HookOptions, Progress};
use crate::selection::Selection;
use crate::stacks::CpuAreas;
use crate::unwinding;
pub(crate) use setup::{LRU_ENTRIES_PER_CPU, Setup, one_in};

/// The maps exist, and nothing is attached yet.
pub(crate) struct Prepared<'a> {
    kernel: &'a Kernel,
    options: &'a HookOptions,
    pub selection: Selection,
    pub settings: types::stack_settings,
    pub areas: Arc<CpuAreas>,
    helpers: Vec<Helper>,
    pub object: Loaded,
}

/// Attached. Dropping it detaches.
pub(crate) struct Probes {
    pub hooks: Hooks,
    pub areas: Arc<CpuAreas>,
    pub every: u64,
    control: Control,
    helpers: Helpers,
    pub site_names: Vec<String>,
    /// By the hooks and by the helpers. Later misses are no part of the run.
    missed_at_stop: Option<(Option<u64>, u64)>,
    pub object: Loaded,
}

impl Prepared<'_> {
    /// Attaches to every site. Nothing counts yet.
    pub fn attach(self, progress: &mut dyn Progress) -> Result<Probes, Error> {
        let kernel = self.kernel;
        let control = Control::of(&self.object)?;
        let hooks = Hooks::attach(
            kernel,
            &self.object,
            &self.selection,
            self.options,
            progress,
        )?;
        if let Some(note) = hooks.inexactness() {
            progress.note(&note);
        }
        Ok(Probes {
            helpers: Helpers::attach(kernel, &self.object, self.helpers)?,
            missed_at_stop: None,
            hooks,
            areas: self.areas,
            every: self.options.every.max(1).into(),
            control,
            site_names: self.selection.sites.iter().map(Site::to_string).collect(),
            object: self.object,
        })
    }
}

impl Probes {
    /// Starts counting on all hooks at once.
    pub fn start(mut self) -> Self {
        self.hooks.count_misses_from_now();
        self.helpers.count_misses_from_now();
        self.control.set_counting(true);
        self
    }

    pub fn stop(&mut self) {
        self.control.set_counting(false);
        self.missed_at_stop = Some(self.missed());
    }

    fn missed(&self) -> (Option<u64>, u64) {
        let now = || (self.hooks.missed(), self.helpers.missed());
        self.missed_at_stop.unwrap_or_else(now)
    }

    /// A warning for each cause for which the result lacks something.
    pub fn losses(&self, remedies: Remedies) -> Vec<String> {
        let stats = self.areas.stats();
        let fewer = match self.every {
            1 => "measure fewer hits with --every N",
            _ => "raise --every",
        };
        let mut warnings = losses::of_hits(&stats, remedies, fewer);
        let missed = self.accounting(&[]).missed.unwrap_or(0);
        let inexactness = self.hooks.inexactness();
        let no_slot = if inexactness.is_some() {
            0
        } else {
            stats.unarmed.max(self.hooks.missed_for_slots())
        };
        let (no_slot, too_deep) = (no_slot.min(missed), stats.too_deep);
        warnings.extend(losses::of_misses(
            missed.saturating_sub(no_slot + too_deep),
            inexactness,
        ));
        let advice = "hook fewer functions";
        warnings.extend(losses::lacks(
            no_slot,
            "call",
            "that found no return slot free, or that a probe made",
            advice,
        ));
        let cause = "nested too deep for the kernel to hook their returns";
        warnings.extend(losses::lacks(too_deep, "call", cause, advice));
        if self.missed().1 > 0 {
            warnings.extend(self.helpers.warnings());
        }
        warnings
    }

    /// Adds how the `stacks` that were counted came to be known.
    pub fn with_remembering(&self, accounting: Accounting, stacks: u64) -> Accounting {
        unwinding::account(accounting, stacks, &self.areas.stats())
    }

    /// The stats, given the hits that have reached user space from each hook.
    pub fn accounting(&self, counted_by_hook: &[u64]) -> Accounting {
        let stats = self.areas.stats();
        let counted: u64 = counted_by_hook.iter().sum();
        let by_hook = self.site_names.iter().zip(counted_by_hook).enumerate();
        let attached = by_hook.filter(|&(hook, _)| self.hooks.is_attached(hook));
        let (by_kernel, helper_misses) = self.missed();
        let by_programs = stats.reentered + stats.unmatched_returns + stats.too_deep;
        Accounting {
            hits: stats.hits.saturating_sub(stats.reentered + stats.unarmed),
            counted,
            lost: stats.lost.iter().sum(),
            helper_misses,
            skipped: stats.skipped,
            missed: match by_kernel {
                // A kernel that keeps count should have the unarmed calls among its own.
                Some(by_kernel) => Some(by_kernel.max(stats.unarmed) + by_programs),
                None => Some(by_programs + stats.unarmed).filter(|&it| it > 0),
            },
            failed_reads: stats.failed_reads,
            backend: self.hooks.backend_names(),
            every: self.every,
            targets: attached
                .map(|(_, (name, &counted))| TargetHits {
                    name: name.clone(),
                    counted,
                })
                .collect(),
            ..Accounting::default()
        }
    }
}

/// The stats while counting goes on. Hits that are still on their way belong to the next picture.
pub(crate) fn so_far(mut stats: Accounting) -> Accounting {
    stats.hits = stats.counted + stats.lost + stats.skipped;
    stats
}

/// The final stats, once counting is off.
pub(crate) fn settle(mut take_stock: impl FnMut() -> Accounting) -> Accounting {
    let shortfall = |it: &Accounting| it.hits.saturating_sub(it.counted + it.lost + it.skipped);
    let mut stats = take_stock();
    // A program may be halfway through a hit, or even preempted there.
    if shortfall(&stats) > 0 && wait_for_running_programs().is_ok() {
        stats = take_stock();
    }
    stats.unaccounted = shortfall(&stats);
    stats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_that_never_arrive_are_not_blamed_on_the_ring() {
        let stats = settle(|| Accounting {
            hits: 10,
            counted: 6,
            lost: 1,
            ..Accounting::default()
        });
        assert_eq!((stats.lost, stats.unaccounted), (1, 3));
    }
}

//! Hooks the sites, and accounts for their hits.

use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, TargetHits};

use super::facts;
use crate::attach::{Hooks, Programs};
use crate::error::Error;
use crate::options::{HookOptions, Progress};
use crate::session::Probes;
use crate::session::losses::{self, Remedies};
use crate::stacks::CpuAreas;
use crate::unwinding;

pub(crate) struct Hooked {
    /// By hook number
    pub names: Vec<String>,
    pub areas: CpuAreas,
    pub every: u64,
}

impl Hooked {
    /// Nothing counts yet.
    pub fn attach(
        kernel: &Kernel,
        probes: &mut Probes,
        areas: CpuAreas,
        programs: &dyn Programs,
        options: &HookOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        if programs.have_parts() {
            facts::publish(
                kernel,
                &probes.object,
                programs.sites(),
                options.follow_reload,
            )?;
        }
        let hooks = Hooks::attach(kernel, &probes.object, programs, options, progress)?;
        probes.attach(kernel, vec![hooks])?;
        Ok(Self {
            names: programs.sites().iter().map(Site::to_string).collect(),
            areas,
            every: options.every.max(1).into(),
        })
    }

    /// A warning for each cause for which the result lacks something.
    pub fn losses(&self, probes: &Probes, remedies: Remedies) -> Vec<String> {
        let stats = self.areas.stats();
        let fewer = match self.every {
            1 => "measure fewer hits with --every N",
            _ => "raise --every",
        };
        let mut warnings = losses::of_hits(&stats, remedies, fewer);
        warnings.extend(losses::of_weights(&stats));
        let missed = self.accounting(probes, &[], 0).missed.unwrap_or(0);
        let inexactness = probes.inexactness();
        let no_slot = if inexactness.is_some() {
            0
        } else {
            stats.unarmed.max(probes.hooks[0].missed_for_slots())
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
        warnings
    }

    /// Given the hits that have reached user space from each hook, and how many of them had stacks.
    pub fn accounting(&self, probes: &Probes, counted_by_hook: &[u64], stacks: u64) -> Accounting {
        let (stats, hooks) = (self.areas.stats(), &probes.hooks[0]);
        let counted: u64 = counted_by_hook.iter().sum();
        let by_hook = self.names.iter().zip(counted_by_hook).enumerate();
        let attached = by_hook.filter(|&(hook, _)| hooks.is_attached(hook));
        let by_programs = stats.reentered + stats.unmatched_returns + stats.too_deep;
        let accounting = Accounting {
            hits: stats.hits.saturating_sub(stats.reentered + stats.unarmed),
            counted,
            lost: stats.lost.iter().sum(),
            skipped: stats.skipped,
            missed: match probes.missed() {
                // A kernel that keeps count should have the unarmed calls among its own.
                Some(by_kernel) => {
                    Some(by_kernel.saturating_sub(stats.rescued).max(stats.unarmed) + by_programs)
                }
                None => Some(by_programs + stats.unarmed).filter(|&it| it > 0),
            },
            failed_reads: stats.failed_reads,
            backend: hooks.backend_names(),
            every: self.every,
            targets: attached
                .map(|(_, (name, &counted))| TargetHits {
                    name: name.clone(),
                    counted,
                })
                .collect(),
            ..Accounting::default()
        };
        unwinding::account(accounting, stacks, &stats)
    }
}

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What became of every hit of a run. None of these numbers is scaled by `every`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounting {
    /// Hits that passed the filters: `counted + lost + skipped + unaccounted`.
    pub hits: u64,
    /// Hits that are in the profile.
    pub counted: u64,
    /// Hits that found no room in a ring or a table.
    pub lost: u64,
    /// Hits that were passed over because only one in `every` is measured.
    pub skipped: u64,
    /// Calls for which the kernel did not run the probe, or `None` where it keeps no such count.
    pub missed: Option<u64>,
    /// Hits that neither arrived nor were reported lost. Any at all are a fault in kflame.
    pub unaccounted: u64,
    /// How often the kernel skipped a program that keeps track of tasks, work or modules.
    pub helper_misses: u64,
    /// Hits recognised without the kernel's unwinder.
    pub remembered: u64,
    /// Remembered hits that were also unwound.
    pub audited: u64,
    /// Audits in which the kernel's unwinder found another stack.
    pub audit_mismatches: u64,
    /// After a failed audit, the hits that were not audited.
    pub suspect: u64,
    /// Reads of memory by a filter or a value that found nothing there.
    pub failed_reads: u64,
    /// Samples that were not beneath the wanted functions. They are not among the hits.
    pub left_out: u64,
    /// How often the kernel paused a sampling event for firing too fast.
    pub throttled: u64,
    /// Files that were read only in part. How much they lack is unknown.
    pub damaged_files: u64,
    /// Stretches of a branch trace in which it is not known what ran.
    pub gaps: u64,
    /// Counters that shared the PMU and ran for only part of the time, so their figures are too low.
    pub multiplexed_counters: u64,
    /// Kernels, modules, programs and libraries of a recording whose frames all lack names.
    pub objects_without_symbols: u64,
    pub backend: String,
    pub transport: String,
    /// One hit in this many is measured; 0 and 1 both mean all.
    pub every: u64,
    pub targets: Vec<TargetHits>,
}

/// The counted hits of one hooked function or tracepoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetHits {
    pub name: String,
    pub counted: u64,
}

impl Accounting {
    /// Adds another run's accounting.
    pub fn merge(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
        self.every = self.every.max(other.every);
        self.multiplexed_counters = self.multiplexed_counters.max(other.multiplexed_counters);
        // Runs mostly lack the same ones.
        self.objects_without_symbols =
            (self.objects_without_symbols).max(other.objects_without_symbols);
        for (ours, theirs) in [
            (&mut self.backend, &other.backend),
            (&mut self.transport, &other.transport),
        ] {
            if ours.is_empty() {
                ours.clone_from(theirs);
            } else if ours != theirs && !theirs.is_empty() {
                *ours = "mixed".into();
            }
        }
    }

    /// What has happened since an earlier state of the same accounting.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        let mut rest = self.clone();
        rest.combine(earlier, u64::saturating_sub);
        rest
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        for (ours, theirs) in [
            (&mut self.hits, other.hits),
            (&mut self.counted, other.counted),
            (&mut self.lost, other.lost),
            (&mut self.skipped, other.skipped),
            (&mut self.unaccounted, other.unaccounted),
            (&mut self.helper_misses, other.helper_misses),
            (&mut self.remembered, other.remembered),
            (&mut self.audited, other.audited),
            (&mut self.audit_mismatches, other.audit_mismatches),
            (&mut self.suspect, other.suspect),
            (&mut self.failed_reads, other.failed_reads),
            (&mut self.left_out, other.left_out),
            (&mut self.throttled, other.throttled),
            (&mut self.damaged_files, other.damaged_files),
            (&mut self.gaps, other.gaps),
        ] {
            *ours = operation(*ours, theirs);
        }
        if let Some(theirs) = other.missed {
            self.missed = Some(operation(self.missed.unwrap_or(0), theirs));
        }
        let ours = self.targets.iter().enumerate();
        let indexes: FxHashMap<_, _> = ours.map(|(index, it)| (it.name.clone(), index)).collect();
        for theirs in &other.targets {
            let index = indexes.get(&theirs.name).copied().unwrap_or_else(|| {
                self.targets.push(TargetHits {
                    name: theirs.name.clone(),
                    counted: 0,
                });
                self.targets.len() - 1
            });
            self.targets[index].counted = operation(self.targets[index].counted, theirs.counted);
        }
    }

    /// The counts that make a profile less than exact, by name, leaving out those that are zero.
    pub fn shortfalls(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let files = match self.damaged_files {
            1 => "damaged file",
            _ => "damaged files",
        };
        let counters = match self.multiplexed_counters {
            1 => "multiplexed counter",
            _ => "multiplexed counters",
        };
        let objects = match self.objects_without_symbols {
            1 => "object without symbols",
            _ => "objects without symbols",
        };
        [
            ("lost", self.lost),
            ("missed", self.missed.unwrap_or(0)),
            ("unaccounted", self.unaccounted),
            ("missed by helpers", self.helper_misses),
            ("suspect", self.suspect),
            ("throttled", self.throttled),
            (if self.gaps == 1 { "gap" } else { "gaps" }, self.gaps),
            (files, self.damaged_files),
            (counters, self.multiplexed_counters),
            (objects, self.objects_without_symbols),
        ]
        .into_iter()
        .filter(|&(_, count)| count > 0)
    }
}

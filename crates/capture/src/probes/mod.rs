//! What `callers` and `events` share: programs on a set of sites, and the books that they keep.

mod setup;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, TargetHits};

use crate::bpf::{Control, Loaded, types};
use crate::error::Error;
use crate::hook::Hooks;
use crate::options::{HookOptions, Progress};
use crate::selection::Selection;
use crate::stacks::CpuAreas;
pub(crate) use setup::{LRU_ENTRIES_PER_CPU, Setup, one_in};

/// A program that was preempted halfway through a hit gets this long to finish it.
const STRAGGLER_WAIT: Duration = Duration::from_secs(2);

/// The maps exist, and nothing is attached yet.
pub(crate) struct Prepared<'a> {
    kernel: &'a Kernel,
    options: &'a HookOptions,
    pub selection: Selection,
    pub settings: types::stack_settings,
    pub areas: Arc<CpuAreas>,
    pub object: Loaded,
}

/// Attached and counting. Dropping it detaches.
pub(crate) struct Probes {
    pub hooks: Hooks,
    pub areas: Arc<CpuAreas>,
    pub every: u64,
    pub control: Control,
    pub site_names: Vec<String>,
    /// Hooks miss calls while they are being attached, too. Those do not count.
    missed_at_start: u64,
    pub object: Loaded,
}

impl Prepared<'_> {
    /// Attaches to every site, and starts counting on all of them at once.
    pub fn attach(self, progress: &mut dyn Progress) -> Result<Probes, Error> {
        let (kernel, takes_stacks) = (self.kernel, self.settings.depth > 0);
        let control = Control::of(&self.object)?;
        let find_trampolines = || -> Result<(), Error> {
            if takes_stacks {
                control.set_return_trampolines(kernel.return_trampolines()?);
            }
            Ok(())
        };
        // Both are slow: the kernel printing its symbols, and verifying the programs.
        let hooks = std::thread::scope(|scope| {
            let search = std::thread::Builder::new().spawn_scoped(scope, find_trampolines);
            let hooks = Hooks::attach(
                kernel,
                &self.object,
                &self.selection,
                self.options,
                progress,
            );
            match search {
                Ok(search) => search.join().unwrap_or_else(|panic| resume_unwind(panic))?,
                Err(_) => find_trampolines()?,
            }
            hooks
        })?;
        let probes = Probes {
            missed_at_start: hooks.missed().unwrap_or(0),
            hooks,
            areas: self.areas,
            every: self.options.every.max(1).into(),
            control,
            site_names: self.selection.sites.iter().map(Site::to_string).collect(),
            object: self.object,
        };
        probes.control.set_counting(true);
        Ok(probes)
    }
}

impl Probes {
    /// Adds how the `stacks` that were counted came to be known.
    pub fn with_remembering(&self, accounting: Accounting, stacks: u64) -> Accounting {
        // Read after the counters, so that `remembered` errs low while hits are coming in.
        let books = self.areas.books();
        Accounting {
            remembered: stacks.saturating_sub(books.unwound),
            audited: books.audited,
            audit_mismatches: books.audit_mismatches,
            suspect: match books.audit_mismatches {
                0 => 0,
                _ => self.areas.suspect_hits(),
            },
            ..accounting
        }
    }

    /// The books, given the hits that have reached user space from each hook.
    pub fn accounting(&self, counted_by_hook: &[u64]) -> Accounting {
        let books = self.areas.books();
        let counted: u64 = counted_by_hook.iter().sum();
        let by_hook = self.site_names.iter().zip(counted_by_hook).enumerate();
        let attached = by_hook.filter(|&(hook, _)| self.hooks.is_attached(hook));
        let by_kernel = self
            .hooks
            .missed()
            .map(|it| it.saturating_sub(self.missed_at_start));
        let by_programs = books.reentered + books.unmatched_returns;
        Accounting {
            hits: books.hits.saturating_sub(books.reentered + books.unarmed),
            counted,
            lost: books.lost,
            skipped: books.skipped,
            missed: match by_kernel {
                // A kernel that keeps count should have the unarmed calls among its own.
                Some(by_kernel) => Some(by_kernel.max(books.unarmed) + by_programs),
                None => Some(by_programs + books.unarmed).filter(|&it| it > 0),
            },
            failed_reads: books.failed_reads,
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

/// The books while counting goes on. Hits that are still on their way belong to the next picture.
pub(crate) fn so_far(mut books: Accounting) -> Accounting {
    books.hits = books.counted + books.lost + books.skipped;
    books
}

/// The final books, once counting is off. Hits that never arrive are lost.
pub(crate) fn settle(mut take_stock: impl FnMut() -> Accounting) -> Accounting {
    let deadline = Instant::now() + STRAGGLER_WAIT;
    loop {
        let mut books = take_stock();
        let under_way = books
            .hits
            .saturating_sub(books.counted + books.lost + books.skipped);
        if under_way == 0 || Instant::now() > deadline {
            books.lost += under_way;
            return books;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

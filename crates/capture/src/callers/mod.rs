//! Counts the stacks that reach a set of functions and tracepoints.

mod setup;

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, Profile, TargetHits};

use crate::bpf::{Loaded, Mapping, Reader, RingThread, types};
use crate::error::Error;
use crate::hook::Hooks;
use crate::layout::Learner;
use crate::options::{CallersOptions, Progress, Transport};
use crate::stacks::{Buckets, CpuAreas, FrameNamer, Tally};
use setup::Setup;
pub(crate) use setup::load_idle;

const RINGS: [&str; 2] = ["records", "lessons"];
/// A program that was preempted halfway through a hit gets this long to finish it.
const STRAGGLER_WAIT: Duration = Duration::from_secs(2);

struct Consumer {
    buckets: Buckets,
    learner: Option<Learner>,
}

impl Reader for Consumer {
    fn record(&mut self, ring: usize, bytes: &[u8]) {
        match (ring, &mut self.learner) {
            (0, _) => self.buckets.record(bytes),
            (_, Some(learner)) => learner.learn(bytes),
            (_, None) => {}
        }
    }

    fn drained(&mut self) {
        if let Some(learner) = &mut self.learner {
            learner.allow_more_lessons();
        }
    }
}

/// A running capture. Dropping it detaches.
pub struct Callers {
    hooks: Hooks,
    consumer: RingThread<Consumer>,
    tally: Tally,
    areas: Arc<CpuAreas>,
    control: Mapping,
    site_names: Vec<String>,
    transport: Transport,
    every: u64,
    /// Hooks miss calls while they are being attached and detached, too. Those do not count.
    missed_at_start: u64,
    final_accounting: Option<Accounting>,
    _object: Loaded,
}

impl Callers {
    /// Attaches to every site, and starts counting on all of them at once.
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &CallersOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let setup = Setup::new(kernel, options, progress)?;
        let object = setup.load(sites)?;
        let areas = Arc::new(setup.cpu_areas(&object)?);
        let mut namer = FrameNamer::new(kernel.symbols_shared()?, options.offsets);
        let hooked = sites.iter().map(|site| match site {
            Site::Function(function) => Some(namer.hooked(function)),
            Site::Tracepoint(_) => None,
        });
        let tally = Tally::new(hooked.collect());
        let learner = || {
            let trampolines = setup.return_trampolines.clone();
            Learner::new(
                &object,
                Arc::clone(&areas),
                trampolines,
                !setup.direct_loads,
            )
        };
        let consumer = Consumer {
            buckets: Buckets::new(namer),
            learner: setup.remember.then(learner).transpose()?,
        };
        let consumer = RingThread::start(&object, &RINGS, consumer)?;
        let hooks = Hooks::attach(kernel, &object, sites, &options.hooks, progress)?;
        let callers = Self {
            missed_at_start: hooks.missed().unwrap_or(0),
            hooks,
            consumer,
            tally,
            areas,
            control: object.mapping(".data.control")?,
            site_names: sites.iter().map(Site::to_string).collect(),
            transport: setup.transport,
            every: options.hooks.every.max(1).into(),
            final_accounting: None,
            _object: object,
        };
        callers.set_counting(true);
        Ok(callers)
    }

    /// Such as `2 functions by fentry`.
    pub fn attached(&self) -> String {
        self.hooks.description()
    }

    /// Adds what is new to the profile's first metric. It must be the same profile each time.
    pub fn collect(&mut self, profile: &mut Profile) {
        profile.accounting = self.final_accounting.clone().unwrap_or_else(|| {
            // Hits that are still on their way belong to the next picture.
            let mut live = self.take_stock();
            live.hits = live.counted + live.lost + live.skipped;
            live
        });
        self.tally.add_to(profile, self.every);
    }

    /// What has gone wrong with the hooks since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.hooks.take_warnings()
    }

    /// Ends counting, and waits for hits that are under way. The next `collect` is the last word.
    pub fn stop(&mut self) {
        self.set_counting(false);
        let deadline = Instant::now() + STRAGGLER_WAIT;
        while self.final_accounting.is_none() {
            self.consumer.drain();
            let mut books = self.take_stock();
            let under_way = books
                .hits
                .saturating_sub(books.counted + books.lost + books.skipped);
            if under_way == 0 || Instant::now() > deadline {
                books.lost += under_way;
                self.final_accounting = Some(books);
            } else {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    fn set_counting(&self, on: bool) {
        let counting = self.control.u32(offset_of!(types::control, counting));
        counting.store(on.into(), SeqCst);
    }

    fn take_stock(&mut self) -> Accounting {
        let news = self.consumer.reader().buckets.take_news();
        self.tally.update(news, &self.areas);
        // Read after the counters, so that `remembered` errs low while hits are coming in.
        let books = self.areas.books();
        let counted = self.tally.counted();
        let by_hook = self.site_names.iter().zip(self.tally.hits_by_hook());
        let attached = by_hook
            .enumerate()
            .filter(|&(hook, _)| self.hooks.is_attached(hook));
        let missed = self.hooks.missed();
        Accounting {
            hits: books.hits.saturating_sub(books.reentered),
            counted,
            lost: books.lost,
            skipped: books.skipped,
            missed: missed
                .map(|missed| missed.saturating_sub(self.missed_at_start) + books.reentered),
            remembered: counted.saturating_sub(books.unwound),
            audited: books.audited,
            audit_mismatches: books.audit_mismatches,
            suspect: match books.audit_mismatches {
                0 => 0,
                _ => self.tally.suspect(&self.areas),
            },
            backend: self.hooks.backend_names(),
            transport: self.transport.to_string(),
            every: self.every,
            targets: attached
                .map(|(_, (name, &counted))| TargetHits {
                    name: name.clone(),
                    counted,
                })
                .collect(),
        }
    }
}

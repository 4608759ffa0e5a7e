//! Counts the stacks that reach a set of functions and tracepoints.

mod setup;

use kflame_kernel::{Kernel, Site};
use kflame_profile::text::counted;
use kflame_profile::{Accounting, Frame, Profile};

use crate::bpf::{Reader, RingThread};
use crate::error::Error;
use crate::losses::Remedies;
use crate::options::{CallersOptions, Progress, Transport};
use crate::probes::{Prepared, Probes, settle, so_far};
use crate::stacks::{Buckets, FrameNamer, MappedFiles, Names, Tally};
use crate::unwinding::KnownStacks;
pub(crate) use setup::{configure, load_idle};

pub(crate) struct Consumer {
    pub buckets: Buckets,
    known: Option<KnownStacks>,
}

impl Consumer {
    /// Also gives each hook's own frame.
    pub fn new(
        kernel: &Kernel,
        prepared: &Prepared<'_>,
        options: &CallersOptions,
    ) -> Result<(Self, Vec<Option<Frame>>), Error> {
        let (selection, settings) = (&prepared.selection, prepared.settings);
        // Rows would overflow their ring while the consumer read the symbols.
        let mut namer = match settings.rows == 0 && kernel.symbols_if_read().is_none() {
            true => FrameNamer::without_symbols(options.offsets),
            false => FrameNamer::new(kernel.symbols_shared()?, options.offsets),
        };
        let hooked = namer.hooked(&selection.sites);
        let layouts = selection.bounds.iter().map(|bound| bound.layout().clone());
        let splits = options.by.as_ref().map(|_| layouts.collect());
        let (names, files) = (Names::new(namer), MappedFiles::new(&prepared.object)?);
        let consumer = Self {
            buckets: Buckets::new(names, files, splits, settings.value_bytes as usize),
            known: (settings.remember != 0)
                .then(|| KnownStacks::new(&prepared.object, selection.sites.len()))
                .transpose()?,
        };
        Ok((consumer, hooked))
    }

    /// What the stacks of a run that has stopped lack.
    pub fn final_warnings(&self, probes: &Probes) -> Vec<String> {
        let mut warnings = self.buckets.warnings();
        if let lost @ 1.. = probes.areas.stats().lost_queuers {
            warnings.push(format!(
                "there was no room to record who queued work, {}: it hangs under [unknown queuer], or no queuer\n  \
                 lower --depth, leave out --user, or narrow the run with --pid or --cgroup",
                counted(lost, "time")
            ));
        }
        warnings
    }
}

impl Reader for Consumer {
    fn record(&mut self, bytes: &[u8]) {
        self.buckets.record(bytes);
    }

    fn drained(&mut self) {
        self.buckets.tick();
        if let Some(known) = &mut self.known {
            known.empty_if_full();
        }
    }
}

/// A running capture. Dropping it detaches.
pub struct Callers {
    probes: Probes,
    consumer: RingThread<Consumer>,
    tally: Tally,
    transport: Transport,
    final_accounting: Option<Accounting>,
    warnings: Vec<String>,
}

impl Callers {
    /// Attaches to every site, and starts counting on all of them at once.
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &CallersOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let prepared = setup::load(kernel, sites, options, progress)?;
        let (consumer, hooked) = Consumer::new(kernel, &prepared, options)?;
        let (tally, settings) = (Tally::new(hooked), prepared.settings);
        Ok(Self {
            consumer: RingThread::start(&prepared.object, consumer)?,
            probes: prepared.attach(progress)?.start(),
            tally,
            transport: match settings.rows {
                0 => Transport::Counts,
                _ => Transport::Rows,
            },
            final_accounting: None,
            warnings: Vec::new(),
        })
    }

    /// Such as `2 functions by fentry`.
    pub fn attached(&self) -> String {
        self.probes.hooks.description()
    }

    /// Adds what is new to the profile's first metric. It must be the same profile each time.
    pub fn collect(&mut self, profile: &mut Profile) {
        profile.accounting = self
            .final_accounting
            .clone()
            .unwrap_or_else(|| so_far(self.take_stock()));
        self.tally.add_to(profile, self.probes.every);
    }

    /// What has gone wrong since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let mut warnings = self.probes.hooks.take_warnings();
        warnings.append(&mut self.warnings);
        warnings
    }

    /// What the result lacks and why, once it has stopped.
    pub fn losses(&self) -> Vec<String> {
        self.probes.losses(Remedies {
            ring_size: true,
            depth: true,
        })
    }

    /// Ends counting, and waits for hits that are under way. The next `collect` is the last word.
    pub fn stop(&mut self) {
        self.probes.stop();
        self.final_accounting = Some(settle(|| {
            self.consumer.drain();
            self.take_stock()
        }));
        self.warnings = self.consumer.reader().final_warnings(&self.probes);
    }

    fn take_stock(&mut self) -> Accounting {
        let news = self.consumer.reader().buckets.take_news();
        let areas = &self.probes.areas;
        self.tally.update(news, areas);
        let accounting = self.probes.accounting(self.tally.hits_by_hook());
        let counted = accounting.counted;
        Accounting {
            transport: self.transport.to_string(),
            ..self.probes.with_remembering(accounting, counted)
        }
    }
}

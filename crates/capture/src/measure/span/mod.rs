//! Joins the hits of two hooks by a key, and charges each such span to the stack that began it.

mod programs;
mod report;
mod setup;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, thread};

use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site};
use kflame_profile::Accounting;

use super::timeline::{Recorder, SlowCall};
use crate::attach::Hooks;
use crate::bpf::types::record_kind;
use crate::bpf::{Mapping, Reader, RingThread, now_ns, wait_for_running_programs};
use crate::error::Error;
use crate::options::{HookOptions, Progress, Silent, StackOptions, Transport};
use crate::session::losses::Remedies;
use crate::session::{Measure, Probes, Session};
use crate::sites::{Hooked, Splits};
use crate::stacks::{Consumer, LoadedStacks};
use programs::{SpanPrograms, Spares};
use report::Reporter;
pub use report::{SpanFigures, SpanReport, SpanStack};

/// What a hook does. The order is that of `enum span_part`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SpanPart {
    Begins,
    /// Its key is an array of keys, and their number. With a third value, it is the first of
    /// that many keys, which lie so far apart.
    BeginsMany,
    Ends,
    EndsMany,
    /// The slow path of an unlock, where a lock's holder can be seen.
    Unlocks,
    /// The timer tick, where one that runs can be.
    Ticks,
}

#[derive(Clone, Debug)]
pub struct SpanHook {
    pub site: Site,
    pub part: SpanPart,
    pub filter: Option<Expression>,
    pub weight: Option<Expression>,
    pub key: Vec<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    Requests,
    /// Only what stays open matters, so no end may be missed.
    Allocations,
    /// The first hook is contention_begin. Its key is the lock and the task, its weight is the
    /// flags, and the first two values of `by` are numbers.
    Waits,
}

#[derive(Clone, Debug)]
pub struct SpanOptions {
    pub kind: SpanKind,
    /// Its filter is not used, since each hook has its own.
    pub hooks: HookOptions,
    pub stacks: StackOptions,
    pub by: Vec<Expression>,
    /// The table has room for at least this many.
    pub most_open: u32,
    /// A span counts as open only if it is this old.
    pub older_than: Option<Duration>,
    /// Keep each span that takes longer for a timeline, under this name.
    pub slower_than: Option<(Duration, String)>,
}

pub(crate) struct SpanConsumer {
    stacks: Consumer,
    recorder: Recorder,
}

impl Reader for SpanConsumer {
    fn record(&mut self, bytes: &[u8]) {
        match bytes.starts_with(&record_kind::RECORD_TIMELINE.0.to_ne_bytes()) {
            true => self.recorder.read_record(bytes),
            false => self.stacks.record(bytes),
        }
    }

    fn drained(&mut self) {
        self.stacks.drained();
    }
}

/// It adds nothing to a profile: its owner draws the report.
pub struct Spans {
    hooked: Hooked,
    kind: SpanKind,
    reporter: Reporter,
    can_end: Mapping,
    stopped_ns: Option<u64>,
    _spares: Option<Hooks>,
}

impl Spans {
    pub fn start(
        kernel: &Kernel,
        hooks: &[SpanHook],
        options: &SpanOptions,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let programs = SpanPrograms::new(kernel, hooks, &options.by, progress)?;
        let numbers = if options.kind == SpanKind::Waits {
            2
        } else {
            0
        };
        let splits = Splits::new(programs.bounds_of_values(), &options.by, numbers)?;
        let (loaded, settings) = setup::load(kernel, hooks, &programs, options, progress)?;
        let mut namer = loaded.namer(kernel, options.stacks.offsets)?;
        let frames = namer.hooked(&programs.selection.sites);
        let object = &loaded.probes.object;
        let mut reporter =
            Reporter::new(&loaded, settings, options, frames, programs.parts.clone())?;
        let names = Vec::from_iter(options.slower_than.clone().map(|it| it.1));
        let consumer = SpanConsumer {
            stacks: Consumer::new(&loaded, namer, splits)?,
            recorder: Recorder::new(object, names)?,
        };
        let can_end = object.mapping(".data.ending")?;
        let LoadedStacks {
            mut probes, areas, ..
        } = loaded;
        let consumer = RingThread::start(&probes.object, consumer)?;
        let hooked = Hooked::attach(
            kernel,
            &mut probes,
            areas,
            &programs,
            &options.hooks,
            progress,
        )?;
        // Without them, what they would have seen is counted as missed.
        let attach_spares = || {
            let (spares, options) = (Spares::of(&programs), HookOptions::default());
            Hooks::attach(kernel, &probes.object, &spares, &options, &mut Silent).ok()
        };
        reporter.report.names.clone_from(&hooked.names);
        let spans = Self {
            _spares: (settings.has_spares != 0).then(attach_spares).flatten(),
            hooked,
            kind: options.kind,
            reporter,
            can_end,
            stopped_ns: None,
        };
        Session::start(probes, consumer, spans, progress)
    }
}

impl Session<Spans> {
    /// As of the last `collect`. Nothing in it is scaled by `every`.
    pub fn report(&self) -> &SpanReport {
        &self.measure.reporter.report
    }

    /// The slow spans that have ended since this was last called.
    pub fn take_slow_calls(&mut self) -> Vec<SlowCall> {
        self.consumer.reader().recorder.take()
    }
}

impl Measure for Spans {
    type Consumer = SpanConsumer;

    fn starting(&mut self) -> Result<(), Error> {
        self.can_end.u32(0).store(1, SeqCst);
        Ok(())
    }

    fn account(&mut self, probes: &Probes, consumer: &RingThread<SpanConsumer>) -> Accounting {
        let news = consumer.reader().stacks.buckets.take_news();
        let now = self.stopped_ns.unwrap_or_else(now_ns);
        let hits = self.reporter.update(news, &self.hooked.areas, now);
        Accounting {
            transport: Transport::Counts.to_string(),
            ..self.hooked.accounting(probes, &hits, hits.iter().sum())
        }
    }

    fn stopping(&mut self, _: &mut RingThread<SpanConsumer>) -> Option<String> {
        self.stopped_ns = Some(now_ns());
        if self.kind == SpanKind::Allocations {
            wait_for_deferred_frees();
        }
        self.can_end.u32(0).store(0, SeqCst);
        None
    }

    fn finish(
        &mut self,
        _: &Probes,
        consumer: &mut SpanConsumer,
        _: &mut Accounting,
    ) -> Vec<String> {
        let mut warnings = consumer.stacks.final_warnings(&self.hooked.areas);
        warnings.extend(consumer.recorder.warning());
        warnings.extend(self.reporter.histograms.warning());
        warnings
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
        let (ring_size, depth) = (false, true);
        self.hooked.losses(probes, Remedies { ring_size, depth })
    }
}

/// Much is freed by an RCU callback, or by work that one queues, which may queue another.
fn wait_for_deferred_frees() {
    for _ in 0..3 {
        // From 6.7 on, root can ask for rcu_barrier. A grace period is the next best.
        if fs::write("/sys/module/rcutree/parameters/do_rcu_barrier", "1").is_err() {
            let _ = wait_for_running_programs();
        }
        thread::sleep(Duration::from_millis(50));
    }
}

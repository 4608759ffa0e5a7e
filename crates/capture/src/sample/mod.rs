//! Samples the kernel's stacks on every CPU, by a timer or a counter.

mod beneath;
mod chains;
mod schedule;
mod setup;
mod tally;
mod trigger;
mod triggers;

use std::time::Instant;

use kflame_kernel::Kernel;
use kflame_profile::text::{counted, grouped};
use kflame_profile::{Accounting, Frame, Profile, TargetHits};
use libbpf_rs::libbpf_sys::PERF_TYPE_SOFTWARE;

use crate::bpf::{Control, Reader, RingThread};
use crate::counter::Counter;
use crate::error::{During, Error, describe};
use crate::losses::{self, Remedies};
use crate::options::{Progress, Scope, Transport, Unwinder};
use crate::probes::{settle, so_far};
use crate::stacks::{Buckets, FrameNamer, MappedFiles, Names};
pub use beneath::FunctionSet;
pub use chains::{Chain, ChainSampler};
use setup::Prepared;
use tally::Tally;

/// What takes samples, and how often on average. Neither number may be 0.
#[derive(Clone)]
pub enum Pace {
    /// On each CPU.
    Timer { hertz: u32 },
    /// One sample in this many events.
    Counter { counter: Counter, period: u32 },
}

impl Pace {
    /// By default every software event is sampled, and about one hardware event in a million.
    pub fn by_counter(counter: Counter, period: Option<u32>) -> Self {
        let software = counter.attribute().type_ == PERF_TYPE_SOFTWARE;
        let period = period.unwrap_or(if software { 1 } else { 1_000_003 });
        Self::Counter { counter, period }
    }

    pub fn event(&self) -> String {
        match self {
            Self::Timer { .. } => "cpu-clock".into(),
            Self::Counter { counter, .. } => counter.to_string(),
        }
    }
}

impl std::fmt::Display for Pace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let event = self.event();
        match *self {
            Self::Timer { hertz } => write!(f, "{event} at {} Hz", grouped(hertz.into())),
            Self::Counter { period, .. } => write!(f, "{event}, 1 in {}", grouped(period.into())),
        }
    }
}

#[derive(Clone)]
pub struct SampleOptions {
    pub pace: Pace,
    /// Vary the interval between samples.
    pub jitter: bool,
    pub scope: Scope,
    pub depth: usize,
    pub offsets: bool,
    pub unwinder: Unwinder,
    /// Draw the user stack, with as many frames again, outside the kernel's.
    pub user: bool,
    /// Keep only stacks that hold a function of each of these sets.
    pub beneath: Vec<FunctionSet>,
}

fn unsampled_cpu(error: &std::io::Error) -> String {
    format!("a CPU that came online is not sampled: {}", describe(error))
}

struct Consumer(Buckets);

impl Reader for Consumer {
    fn record(&mut self, bytes: &[u8]) {
        self.0.record(bytes);
    }

    fn drained(&mut self) {
        self.0.tick();
    }
}

/// A running capture. Dropping it detaches.
pub struct Sampler {
    prepared: Prepared,
    control: Control,
    consumer: RingThread<Consumer>,
    tally: Tally,
    pace: Pace,
    started: Instant,
    final_accounting: Option<Accounting>,
    warnings: Vec<String>,
}

impl Sampler {
    pub fn start(
        kernel: &Kernel,
        options: &SampleOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let names = Names::new(FrameNamer::new(kernel.symbols_shared()?, true));
        let prepared = setup::prepare(kernel, options, progress)?;
        let files = MappedFiles::new(&prepared.object)?;
        let consumer = Consumer(Buckets::new(names, files, None, prepared.value_bytes));
        let consumer = RingThread::start(&prepared.object, consumer)?;
        for trigger in prepared.triggers.iter() {
            trigger.set_enabled(true).during("start sampling")?;
        }
        let sampler = Self {
            control: Control::of(&prepared.object)?,
            prepared,
            consumer,
            tally: Tally::new(options, kernel.symbols()?),
            pace: options.pace.clone(),
            started: Instant::now(),
            final_accounting: None,
            warnings: Vec::new(),
        };
        sampler.control.set_counting(true);
        Ok(sampler)
    }

    /// Such as `2 CPUs by cpu-clock at 999 Hz`.
    pub fn attached(&self) -> String {
        format!(
            "{} by {}",
            counted(self.prepared.triggers.cpus() as u64, "CPU"),
            self.pace
        )
    }

    /// Adds what is new to the profile's first metric. It must be the same profile each time.
    pub fn collect(&mut self, profile: &mut Profile) {
        if self.final_accounting.is_none() {
            self.follow_cpus();
        }
        profile.accounting = self
            .final_accounting
            .clone()
            .unwrap_or_else(|| so_far(self.take_stock()));
        self.tally.add_to(profile);
    }

    /// Ends sampling. The next `collect` is the last word.
    pub fn stop(&mut self) {
        self.control.set_counting(false);
        let elapsed = self.started.elapsed();
        self.follow_cpus();
        self.warnings.extend(self.prepared.triggers.warning());
        for trigger in self.prepared.triggers.iter() {
            // One that stays on only runs a program that counts nothing.
            let _ = trigger.set_enabled(false);
        }
        let mut stats = settle(|| {
            self.consumer.drain();
            self.take_stock()
        });
        let is_timer = matches!(self.pace, Pace::Timer { .. });
        if !is_timer && self.prepared.triggers.iter().any(|it| it.is_multiplexed()) {
            stats.multiplexed_counters = 1;
            self.warnings.push(format!(
                "`{}` was multiplexed: it counted for only part of the time, so there are too few samples\n  \
                 end whatever else uses the hardware counters",
                self.pace.event()
            ));
        }
        if stats.throttled > 0 {
            self.warnings.push(format!(
                "the kernel throttled sampling {}, so busy moments have too few samples\n  \
                 sample less often, or raise the sysctl kernel.perf_event_max_sample_rate",
                counted(stats.throttled, "time")
            ));
        } else if is_timer {
            self.check_rate(elapsed.as_nanos() as u64);
        }
        if let undecided @ 1.. = self.tally.left_out_cut {
            self.warnings.push(format!(
                "left out {} whose stack was cut, so the wanted function may lie further out\n  \
                 name a function further in; the sysctl kernel.perf_event_max_stack should be at least 127",
                counted(undecided, "sample")
            ));
        }
        self.warnings.extend(self.consumer.reader().0.warnings());
        self.final_accounting = Some(stats);
    }

    /// The interrupted instructions of the samples that were kept, with their counts, in no order.
    pub fn instructions(&self) -> Vec<(Frame, u64)> {
        self.tally.instructions()
    }

    /// What the result lacks and why, once it has stopped.
    pub fn losses(&self) -> Vec<String> {
        let remedies = Remedies {
            ring_size: false,
            depth: true,
        };
        let mut warnings =
            losses::of_hits(&self.prepared.areas.stats(), remedies, "sample less often");
        warnings.extend(self.prepared.helpers.warnings());
        warnings
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn follow_cpus(&mut self) {
        if let Err(error) = self.prepared.triggers.follow_cpus() {
            self.warnings.push(unsampled_cpu(&error));
        }
    }

    /// The kernel keeps no count of the periods that a late timer leaps over.
    fn check_rate(&mut self, elapsed_ns: u64) {
        let triggers = self.prepared.triggers.iter();
        let due: u64 = triggers.map(|it| elapsed_ns / it.period).sum();
        let stats = self.prepared.areas.stats();
        let fired = stats.hits + stats.skipped;
        if fired < due * 9 / 10 {
            self.warnings.push(format!(
                "the timers took only {} of the {} due: interrupts were off, a CPU was away, \
                 or another BPF program was running\n  \
                 lower -F; a hardware event such as `--event cycles` also sees code with interrupts off",
                grouped(fired),
                counted(due, "sample")
            ));
        }
    }

    fn take_stock(&mut self) -> Accounting {
        let news = self.consumer.reader().0.take_news();
        self.tally.update(news, &self.prepared.areas);
        let stats = self.prepared.areas.stats();
        let accounting = Accounting {
            hits: stats.hits.saturating_sub(self.tally.left_out),
            counted: self.tally.kept,
            lost: stats.lost.iter().sum(),
            helper_misses: self.prepared.helpers.missed(),
            left_out: self.tally.left_out,
            throttled: self.prepared.triggers.throttlings(),
            backend: "perf-event".into(),
            transport: Transport::Counts.to_string(),
            every: 1,
            targets: vec![TargetHits {
                name: self.pace.event(),
                counted: self.tally.kept,
            }],
            ..Accounting::default()
        };
        // It is not known how those that were left out were unwound.
        let (kept, stats) = (accounting.counted, self.prepared.areas.stats());
        crate::unwinding::account(accounting, kept, &stats)
    }
}

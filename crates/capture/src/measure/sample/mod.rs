//! Samples the kernel's stacks on every CPU, by a timer or a counter.

mod beneath;
mod chains;
mod schedule;
mod setup;
mod tally;
mod trigger;
mod triggers;

use std::time::{Duration, Instant};

use kflame_kernel::Kernel;
use kflame_profile::text;
use kflame_profile::text::{counted, grouped};
use kflame_profile::{Accounting, Frame, Profile, TargetHits};
use libbpf_rs::libbpf_sys::PERF_TYPE_SOFTWARE;

use super::timing::TimingOptions;
use crate::bpf::RingThread;
use crate::bpf::types::limit;
use crate::counter::Counter;
use crate::error::{During, Error};
use crate::options::{Progress, Scope, StackOptions, Transport};
use crate::session::losses::{self, Remedies};
use crate::session::{Measure, Probes, Session};
use crate::sites::Splits;
use crate::stacks::{Consumer, CpuAreas, FrameNamer, LoadedStacks};
pub use beneath::FunctionSet;
pub use chains::{Chain, ChainSampler};
use tally::Tally;
use triggers::Triggers;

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
    /// Samples have no queuers.
    pub stacks: StackOptions,
    /// Keep only stacks that hold a function of each of these sets.
    pub beneath: Vec<FunctionSet>,
}

impl SampleOptions {
    /// Of the tasks whose calls are timed. The stacks are whole, since a timed function may lie far
    /// out from the sampled instruction.
    pub fn beside(timing: &TimingOptions, hertz: u32, jitter: bool) -> Self {
        Self {
            pace: Pace::Timer { hertz },
            jitter,
            scope: timing.hooks.scope.clone(),
            stacks: StackOptions {
                depth: limit::MAX_FRAMES.0 as usize,
                unwinder: timing.stacks.unwinder,
                ..StackOptions::default()
            },
            beneath: Vec::new(),
        }
    }
}

fn unsampled_cpu(error: &std::io::Error) -> String {
    format!(
        "a CPU that came online is not sampled: {}",
        text::cause(error)
    )
}

/// It fills the profile's first metric.
pub struct Sampler {
    areas: CpuAreas,
    triggers: Triggers,
    tally: Tally,
    pace: Pace,
    started: Instant,
    /// Once it has stopped
    length: Duration,
}

impl Sampler {
    pub fn start(
        kernel: &Kernel,
        options: &SampleOptions,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let namer = FrameNamer::new(kernel.symbols_shared()?, true);
        let (loaded, triggers) = setup::prepare(kernel, options, progress)?;
        let consumer = Consumer::new(&loaded, namer, Splits::default())?;
        let LoadedStacks {
            mut probes, areas, ..
        } = loaded;
        let consumer = RingThread::start(&probes.object, consumer)?;
        probes.attach(kernel, Vec::new())?;
        let sampler = Self {
            areas,
            triggers,
            tally: Tally::new(options, kernel.symbols()?),
            pace: options.pace.clone(),
            started: Instant::now(),
            length: Duration::ZERO,
        };
        Session::start(probes, consumer, sampler, progress)
    }

    /// The kernel keeps no count of the periods that a late timer leaps over.
    fn rate_warning(&self) -> Option<String> {
        let length_ns = self.length.as_nanos() as u64;
        let due: u64 = self.triggers.iter().map(|it| length_ns / it.period).sum();
        let stats = self.areas.stats();
        let fired = stats.hits + stats.skipped;
        (fired < due * 9 / 10).then(|| {
            format!(
                "the timers took only {} of the {} due: interrupts were off, a CPU was away, \
                 or another BPF program was running\n  \
                 lower -F; a hardware event such as `--event cycles` also sees code with interrupts off",
                grouped(fired),
                counted(due, "sample")
            )
        })
    }
}

impl Session<Sampler> {
    /// The interrupted instructions of the samples that were kept, with their counts, in no order.
    pub fn instructions(&self) -> Vec<(Frame, u64)> {
        self.measure.tally.instructions()
    }
}

impl Measure for Sampler {
    type Consumer = Consumer;

    fn starting(&mut self) -> Result<(), Error> {
        for trigger in self.triggers.iter() {
            trigger.set_enabled(true).during("start sampling")?;
        }
        self.started = Instant::now();
        Ok(())
    }

    fn attached(&self, _: &Probes) -> String {
        let cpus = counted(self.triggers.cpus() as u64, "CPU");
        format!("{cpus} by {}", self.pace)
    }

    fn follow_cpus(&mut self, _: &Probes) -> Option<String> {
        self.triggers
            .follow_cpus()
            .err()
            .map(|it| unsampled_cpu(&it))
    }

    fn account(&mut self, _: &Probes, consumer: &RingThread<Consumer>) -> Accounting {
        let news = consumer.reader().buckets.take_news();
        self.tally.update(news, &self.areas);
        let stats = self.areas.stats();
        let accounting = Accounting {
            hits: stats.hits.saturating_sub(self.tally.left_out),
            counted: self.tally.kept,
            lost: stats.lost.iter().sum(),
            left_out: self.tally.left_out,
            throttled: self.triggers.throttlings(),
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
        crate::unwinding::account(accounting, self.tally.kept, &stats)
    }

    fn add_to(&mut self, profile: &mut Profile) {
        self.tally.add_to(profile);
    }

    fn stopping(&mut self, _: &mut RingThread<Consumer>) -> Option<String> {
        self.length = self.started.elapsed();
        None
    }

    fn finish(
        &mut self,
        _: &Probes,
        consumer: &mut Consumer,
        accounting: &mut Accounting,
    ) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.triggers.warning());
        for trigger in self.triggers.iter() {
            // One that stays on only runs a program that counts nothing.
            let _ = trigger.set_enabled(false);
        }
        let is_timer = matches!(self.pace, Pace::Timer { .. });
        if !is_timer && self.triggers.iter().any(|it| it.is_multiplexed()) {
            accounting.multiplexed_counters = 1;
            warnings.push(format!(
                "`{}` was multiplexed: it counted for only part of the time, so there are too few samples\n  \
                 end whatever else uses the hardware counters",
                self.pace.event()
            ));
        }
        if accounting.throttled > 0 {
            warnings.push(format!(
                "the kernel throttled sampling {}, so busy moments have too few samples\n  \
                 sample less often, or raise the sysctl kernel.perf_event_max_sample_rate",
                counted(accounting.throttled, "time")
            ));
        } else if is_timer {
            warnings.extend(self.rate_warning());
        }
        if let undecided @ 1.. = self.tally.left_out_cut {
            warnings.push(format!(
                "left out {} whose stack was cut, so the wanted function may lie further out\n  \
                 name a function further in; the sysctl kernel.perf_event_max_stack should be at least 127",
                counted(undecided, "sample")
            ));
        }
        [warnings, consumer.final_warnings(&self.areas)].concat()
    }

    fn losses(&self, _: &Probes) -> Vec<String> {
        let (ring_size, depth) = (false, true);
        losses::of_hits(
            &self.areas.stats(),
            Remedies { ring_size, depth },
            "sample less often",
        )
    }
}

//! Hooks the entry and exit of functions, and sums the time and counters of each call path.

mod calibration;
mod costs;
mod counters;
mod figures;
mod paths;
mod programs;
mod results;
mod setup;
mod tree;

use std::collections::BTreeSet;
use std::time::Duration;

use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, Frame, Metric, Profile, Unit};

use super::timeline::{Recorder, SlowCall};
use crate::bpf::types::{self, record_kind, timing_limit};
use crate::bpf::{Plain, Reader, RingThread, now_ns};
use crate::counter::Counter;
use crate::error::Error;
use crate::options::{HookOptions, Progress, StackOptions, Transport};
use crate::session::losses::Remedies;
use crate::session::{Measure, Probes, Session};
use crate::sites::{Hooked, Selection, Splits, publish_facts};
use crate::stacks::{Consumer, Histograms, LoadedStacks};
pub use costs::{Cost, FunctionCost, TimingReport};
use counters::PerfCounters;
use figures::Figures;
use programs::TimedPrograms;
use results::Results;
use tree::CallTree;

const WALL: usize = timing_limit::MEASURE_WALL.0 as usize;
const CPU: usize = timing_limit::MEASURE_CPU.0 as usize;
const MEASURES: usize = timing_limit::MEASURES.0 as usize;

#[derive(Clone, Debug, Default)]
pub struct TimingOptions {
    pub hooks: HookOptions,
    /// Of callers, and of each sleep. With a depth of 1 it takes none at all.
    pub stacks: StackOptions,
    pub counters: Vec<Counter>,
    /// Evaluated at the outermost hooked call; with `$retval`, as is the filter, at its return.
    pub by: Vec<Expression>,
    /// Keep the timeline of each outermost call that takes longer.
    pub slower_than: Option<Duration>,
    /// Each slow call wakes the reader, which may itself call a hooked function.
    pub urgent: bool,
    pub histograms: bool,
}

impl TimingOptions {
    /// What the profile must be made with.
    pub fn metrics(&self) -> Vec<Metric> {
        let times = ["wall", "cpu", "sleep"].map(time_metric);
        let counters = self.counters.iter().map(counter_metric);
        times
            .into_iter()
            .chain([Metric::count("calls")])
            .chain(counters)
            .collect()
    }

    /// Whatever makes one stack several roots needs the stack too.
    fn takes_stacks(&self) -> bool {
        self.stacks.depth > 1 || !self.by.is_empty() || self.stacks.through_work || self.stacks.user
    }

    /// For each counter, the index of the programs' measure. They keep the CPU time themselves.
    fn counter_measures(&self) -> Vec<usize> {
        let mut perf_measures = timing_limit::FIRST_PERF_MEASURE.0 as usize..;
        let measure = |counter: &Counter| match counter.is_clock() {
            true => CPU,
            false => perf_measures.next().unwrap_or(CPU),
        };
        self.counters.iter().map(measure).collect()
    }
}

fn time_metric(name: &str) -> Metric {
    Metric::new(name, Unit::Nanoseconds)
}

fn counter_metric(counter: &Counter) -> Metric {
    match counter.is_clock() {
        true => time_metric(&counter.to_string()),
        false => Metric::count(counter.to_string()),
    }
}

pub(crate) struct TimingConsumer {
    stacks: Consumer,
    new_nodes: Vec<types::node_record>,
    recorder: Recorder,
    results: Option<Results>,
}

impl Reader for TimingConsumer {
    fn record(&mut self, bytes: &[u8]) {
        let start = types::node_record::split_from(bytes);
        match start.map(|(record, _)| (record_kind(record.kind), record)) {
            Some((record_kind::RECORD_NODE, record)) => {
                self.results.iter_mut().for_each(|it| it.add_node(&record));
                self.new_nodes.push(record);
            }
            Some((record_kind::RECORD_CALL_LOG, _)) => {
                self.results.iter_mut().for_each(|it| it.read_record(bytes));
            }
            Some((record_kind::RECORD_TIMELINE, _)) => self.recorder.read_record(bytes),
            _ => self.stacks.record(bytes),
        }
    }

    fn drained(&mut self) {
        self.stacks.drained();
    }
}

/// Its profile must be made with the options' metrics. Calls that are still under way when it stops
/// are charged up to then.
pub struct Timing {
    hooked: Hooked,
    options: TimingOptions,
    tree: CallTree,
    figures: Figures,
    histograms: Histograms,
    awaits_results: bool,
    perf_counters: PerfCounters,
    is_calibrated: bool,
    stopped_ns: u64,
}

impl Timing {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &TimingOptions,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let (hooks, by) = (&options.hooks, &options.by);
        setup::check(sites, options)?;
        let query = Splits::query(hooks.filter.as_ref(), by);
        let selection = Selection::alike(kernel, sites, &query, progress)?;
        let mut splits = Splits::new(&selection.bounds, by, 0)?;
        let programs = TimedPrograms {
            selection: &selection,
            takes_stacks: options.takes_stacks(),
        };
        let (loaded, nodes) = setup::load(kernel, &programs, options, progress)?;
        publish_facts(
            kernel,
            &loaded.probes.object,
            &selection.sites,
            hooks.follow_reload,
        )?;
        let perf_counters = PerfCounters::open(&loaded.probes.object, &options.counters)?;
        let mut namer = loaded.namer(kernel, options.stacks.offsets)?;
        let frames = namer.hooked(&selection.sites);
        let consumer = TimingConsumer {
            results: programs.await_results().then(|| {
                let measures =
                    BTreeSet::from_iter([vec![WALL], options.counter_measures()].concat());
                Results::new(std::mem::take(&mut splits), Vec::from_iter(measures))
            }),
            stacks: Consumer::new(&loaded, namer, splits)?,
            new_nodes: Vec::new(),
            recorder: Recorder::new(
                &loaded.probes.object,
                selection.sites.iter().map(Site::to_string).collect(),
            )?,
        };
        let LoadedStacks {
            mut probes, areas, ..
        } = loaded;
        let consumer = RingThread::start(&probes.object, consumer)?;
        let hooked = Hooked::attach(kernel, &mut probes, areas, &programs, hooks, progress)?;
        let calibrate = |backend| calibration::calibrate(kernel, &probes.object, backend);
        let timing = Self {
            is_calibrated: probes.hooks[0].main_backend().and_then(calibrate).is_some(),
            hooked,
            options: options.clone(),
            tree: CallTree::new(frames.into_iter().flatten().collect()),
            figures: Figures::new(&probes.object, nodes)?,
            histograms: Histograms::new(&probes.object)?,
            awaits_results: programs.await_results(),
            perf_counters,
            stopped_ns: 0,
        };
        Session::start(probes, consumer, timing, progress)
    }
}

impl Session<Timing> {
    /// Keeps out of the profile each outermost call of any other function, with all beneath it.
    pub fn draw_only_roots(&mut self, is_drawn: impl Fn(&Frame) -> bool) {
        self.measure.tree.draw_only_roots(is_drawn);
    }

    /// The cost of each function, as of the last `collect`.
    pub fn report(&self) -> TimingReport {
        let timing = &self.measure;
        let (stats, options) = (timing.hooked.areas.stats(), &timing.options);
        let counters = options.counters.iter().map(counter_metric);
        let measures = [vec![WALL], options.counter_measures()].concat();
        TimingReport {
            measures: [time_metric("wall")].into_iter().chain(counters).collect(),
            functions: costs::by_function(
                &timing.tree,
                &timing.hooked.names,
                &measures,
                &timing.histograms.counts(),
                !options.by.is_empty(),
            ),
            probe_ns: stats.probe_ns,
            trampoline_ns: timing.is_calibrated.then_some(stats.trampoline_ns),
            running_shares: timing.perf_counters.running_shares(),
        }
    }

    /// The slow calls that have ended since this was last called.
    pub fn take_slow_calls(&mut self) -> Vec<SlowCall> {
        self.consumer.reader().recorder.take()
    }

    /// From now on, hands over each slow call as it ends, on the consumer thread.
    pub fn on_slow_call(&mut self, listener: impl FnMut(SlowCall) + Send + 'static) {
        self.consumer.reader().recorder.listener = Some(Box::new(listener));
    }
}

impl Measure for Timing {
    type Consumer = TimingConsumer;

    fn follow_cpus(&mut self, probes: &Probes) -> Option<String> {
        let error = self.perf_counters.follow_cpus(&probes.object).err()?;
        Some(format!("a CPU that came online has no counters: {error}"))
    }

    fn account(&mut self, probes: &Probes, consumer: &RingThread<TimingConsumer>) -> Accounting {
        let mut consumer = consumer.reader();
        let (news, nodes) = (
            consumer.stacks.buckets.take_news(),
            std::mem::take(&mut consumer.new_nodes),
        );
        let gains = consumer
            .results
            .as_mut()
            .map(|it| std::mem::take(&mut it.gains));
        drop(consumer);
        self.tree.update(news, &nodes, &self.figures);
        self.tree.add_results(gains.unwrap_or_default());
        let stacks = if self.options.takes_stacks() {
            self.tree.root_calls()
        } else {
            0
        };
        let shares = self.perf_counters.running_shares().into_iter();
        let mut accounting = Accounting {
            transport: Transport::Counts.to_string(),
            multiplexed_counters: shares.filter(|&share| share < 1.0).count() as u64,
            ..self
                .hooked
                .accounting(probes, &self.tree.calls_by_hook(), stacks)
        };
        if self.awaits_results {
            // The programs count calls at their entries, before the filter has had its say.
            accounting.hits = accounting.counted + accounting.lost;
        }
        accounting
    }

    fn add_to(&mut self, profile: &mut Profile) {
        self.tree
            .add_to(profile, &self.options.counter_measures(), self.hooked.every);
    }

    fn stopping(&mut self, _: &mut RingThread<TimingConsumer>) -> Option<String> {
        self.stopped_ns = now_ns();
        None
    }

    fn finish(
        &mut self,
        probes: &Probes,
        consumer: &mut TimingConsumer,
        _: &mut Accounting,
    ) -> Vec<String> {
        let mut warnings = consumer.stacks.final_warnings(&self.hooked.areas);
        warnings.extend(self.perf_counters.warning());
        match figures::open_calls(&probes.object, self.stopped_ns) {
            // Those have no result.
            Ok(_) if self.awaits_results => {}
            Ok(open) => open
                .into_iter()
                .for_each(|(node, time_ns)| self.tree.charge(node, time_ns)),
            Err(error) => warnings.push(format!(
                "calls that were still under way lack their last stretch: {error}"
            )),
        }
        if self.tree.nodes.len() >= self.figures.nodes {
            warnings.push("the call tree filled up, so totals lack the paths and sleeps that came later\n  lower --depth, or hook fewer functions".into());
        }
        warnings.extend(self.histograms.warning());
        warnings.extend(consumer.recorder.warning());
        warnings
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
        let (ring_size, depth) = (false, self.options.stacks.depth > 1);
        self.hooked.losses(probes, Remedies { ring_size, depth })
    }
}

//! Hooks the entry and exit of functions, and sums the time and counters of each call path.

mod calibration;
mod costs;
mod counters;
mod figures;
mod paths;
mod setup;
mod timeline;
mod tree;

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, Frame, Metric, Profile, Unit};

use crate::bpf::types::{self, record_kind, timing_limit};
use crate::bpf::{Mapping, Plain, Reader, RingThread};
use crate::callers::Consumer;
use crate::counter::Counter;
use crate::error::Error;
use crate::losses::Remedies;
use crate::options::{HookOptions, Progress, Transport, Unwinder};
use crate::probes::{Probes, settle, so_far};
pub use costs::{Cost, FunctionCost, TimingReport};
use counters::PerfCounters;
use figures::Figures;
use timeline::Recorder;
pub use timeline::{SlowCall, Span};
use tree::CallTree;

const WALL: usize = timing_limit::MEASURE_WALL.0 as usize;
const CPU: usize = timing_limit::MEASURE_CPU.0 as usize;
const MEASURES: usize = timing_limit::MEASURES.0 as usize;

#[derive(Clone, Debug, Default)]
pub struct TimingOptions {
    pub hooks: HookOptions,
    /// How many frames of callers, and of each sleep, to keep. 1 takes no stacks at all.
    pub depth: usize,
    pub offsets: bool,
    pub unwinder: Unwinder,
    pub counters: Vec<Counter>,
    /// Evaluated at the outermost hooked call.
    pub by: Option<Expression>,
    /// Keep the timeline of each outermost call that takes longer.
    pub slower_than: Option<Duration>,
    /// Each slow call wakes the reader, which may itself call a hooked function.
    pub urgent: bool,
    pub histograms: bool,
    /// Draw work that runs in a kworker under the stack and task that queued it.
    pub through_work: bool,
    /// Draw the user stack of each outermost call outside its callers.
    pub user: bool,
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

    /// Whether one stack can be several roots.
    fn is_split(&self) -> bool {
        self.by.is_some() || self.through_work || self.user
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

struct TimingConsumer {
    stacks: Consumer,
    new_nodes: Vec<types::node_record>,
    recorder: Recorder,
}

impl Reader for TimingConsumer {
    fn record(&mut self, bytes: &[u8]) {
        let start = types::node_record::split_from(bytes);
        match start.map(|(record, _)| (record_kind(record.kind), record)) {
            Some((record_kind::RECORD_NODE, record)) => self.new_nodes.push(record),
            Some((record_kind::RECORD_TIMELINE, _)) => self.recorder.read_record(bytes),
            _ => self.stacks.record(bytes),
        }
    }

    fn drained(&mut self) {
        self.stacks.drained();
    }
}

/// A running measurement. Dropping it detaches.
pub struct Timing {
    probes: Probes,
    consumer: RingThread<TimingConsumer>,
    options: TimingOptions,
    tree: CallTree,
    figures: Figures,
    perf_counters: PerfCounters,
    serials: Mapping,
    is_calibrated: bool,
    final_accounting: Option<Accounting>,
    warnings: Vec<String>,
}

impl Timing {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &TimingOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let stack_options = setup::stack_options(options);
        let (prepared, nodes) = setup::load(kernel, sites, options, &stack_options, progress)?;
        let perf_counters = PerfCounters::open(&prepared.object, &options.counters)?;
        let (stacks, hooked) = Consumer::new(kernel, &prepared, &stack_options)?;
        let names = prepared.selection.sites.iter().map(Site::to_string);
        let consumer = TimingConsumer {
            stacks,
            new_nodes: Vec::new(),
            recorder: Recorder::new(names.collect()),
        };
        let consumer = RingThread::start(&prepared.object, consumer)?;
        let probes = prepared.attach(progress)?;
        let calibrate = |backend| calibration::calibrate(kernel, &probes.object, backend);
        Ok(Self {
            is_calibrated: probes.hooks.main_backend().and_then(calibrate).is_some(),
            options: options.clone(),
            tree: CallTree::new(hooked.into_iter().flatten().collect()),
            figures: Figures::new(&probes.object, nodes)?,
            perf_counters,
            serials: probes.object.mapping(".data.serials")?,
            consumer,
            probes: probes.start(),
            final_accounting: None,
            warnings: Vec::new(),
        })
    }

    /// Such as `2 functions by fentry`.
    pub fn attached(&self) -> String {
        self.probes.hooks.description()
    }

    /// Keeps out of the profile each outermost call of any other function, with all beneath it.
    pub fn draw_only_roots(&mut self, is_drawn: impl Fn(&Frame) -> bool) {
        self.tree.draw_only_roots(is_drawn);
    }

    /// Adds what is new. It must be the same profile each time, made with the options' metrics.
    pub fn collect(&mut self, profile: &mut Profile) {
        if self.final_accounting.is_none() {
            self.follow_cpus();
        }
        profile.accounting = self
            .final_accounting
            .clone()
            .unwrap_or_else(|| so_far(self.take_stock()));
        self.tree
            .add_to(profile, &self.options.counter_measures(), self.probes.every);
    }

    /// What has gone wrong since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        [
            self.probes.hooks.take_warnings(),
            std::mem::take(&mut self.warnings),
        ]
        .concat()
    }

    /// What the result lacks and why, once it has stopped.
    pub fn losses(&self) -> Vec<String> {
        self.probes.losses(Remedies {
            ring_size: false,
            depth: self.options.depth > 1,
        })
    }

    /// Ends the measurement. Calls that are still under way are charged up to now.
    pub fn stop(&mut self) {
        self.probes.stop();
        let stopped_ns = figures::now_ns();
        self.final_accounting = Some(settle(|| {
            self.consumer.drain();
            self.take_stock()
        }));
        let shortfalls = self.consumer.reader().stacks.final_warnings(&self.probes);
        self.warnings.extend(shortfalls);
        self.follow_cpus();
        self.warnings.extend(self.perf_counters.warning());
        match figures::open_calls(&self.probes.object, stopped_ns) {
            Ok(open) => open
                .into_iter()
                .for_each(|(node, time_ns)| self.tree.charge(node, time_ns)),
            Err(error) => self.warnings.push(format!(
                "calls that were still under way lack their last stretch: {error}"
            )),
        }
        if self.tree.nodes.len() >= self.figures.nodes {
            self.warnings.push("the call tree filled up, so totals lack the paths and sleeps that came later\n  lower --depth, or hook fewer functions".into());
        }
        if self.options.histograms && self.figures.histograms_are_full() {
            self.warnings.push("the histograms filled up, so means and percentiles are wrong\n  split by something that has fewer values".into());
        }
        let no_room = self
            .serials
            .u64(offset_of!(types::serials, lost_events))
            .load(Relaxed);
        if let lost @ 1.. = no_room + self.consumer.reader().recorder.dropped() {
            self.warnings.push(format!(
                "the timelines of {lost} slow calls found no room\n  raise --slower-than"
            ));
        }
    }

    /// The cost of each function, as of the last `collect`.
    pub fn report(&self) -> TimingReport {
        let (stats, options) = (self.probes.areas.stats(), &self.options);
        let counters = options.counters.iter().map(counter_metric);
        let measures = [vec![WALL], options.counter_measures()].concat();
        TimingReport {
            measures: [time_metric("wall")].into_iter().chain(counters).collect(),
            functions: costs::by_function(
                &self.tree,
                &self.probes.site_names,
                &measures,
                &self.figures.histograms(),
                options.by.is_some(),
            ),
            probe_ns: stats.probe_ns,
            trampoline_ns: self.is_calibrated.then_some(stats.trampoline_ns),
            running_shares: self.perf_counters.running_shares(),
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

    fn follow_cpus(&mut self) {
        if let Err(error) = self.perf_counters.follow_cpus(&self.probes.object) {
            let warning = format!("a CPU that came online has no counters: {error}");
            self.warnings.push(warning);
        }
    }

    fn take_stock(&mut self) -> Accounting {
        let mut consumer = self.consumer.reader();
        let (news, nodes) = (
            consumer.stacks.buckets.take_news(),
            std::mem::take(&mut consumer.new_nodes),
        );
        drop(consumer);
        self.tree.update(news, &nodes, &self.figures);
        let accounting = self.probes.accounting(&self.tree.calls_by_hook());
        let options = &self.options;
        let takes_stacks = options.depth > 1 || options.is_split();
        let stacks = if takes_stacks {
            self.tree.root_calls()
        } else {
            0
        };
        let shares = self.perf_counters.running_shares().into_iter();
        Accounting {
            transport: Transport::Counts.to_string(),
            multiplexed_counters: shares.filter(|&share| share < 1.0).count() as u64,
            ..self.probes.with_remembering(accounting, stacks)
        }
    }
}

//! Fits the timing programs and their maps to the request and to the kernel.

use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site};

use super::programs::TimedPrograms;
use super::{TimingOptions, WALL, calibration};
use crate::attach::Helper;
use crate::bpf::types::{self, limit, timing_limit};
use crate::error::Error;
use crate::options::{Progress, Transport};
use crate::stacks::{LoadedStacks, StackSetup, one_in};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/timing.bpf.o"));

const RING_BYTES: u32 = 4 << 20;
const LOGS_RING_BYTES: u32 = 32 << 20;
/// The nodes of all CPUs together take at most this much, down to the fewest that are of use.
const NODE_BUDGET_BYTES: usize = 64 << 20;
const FEWEST_NODES: usize = 1 << 11;
const MOST_NODES: usize = 1 << 15;
const HISTOGRAM_BUCKETS: usize = 1 << 16;

pub(super) fn check(sites: &[Site], options: &TimingOptions) -> Result<(), Error> {
    if let Some(site) = sites.iter().find(|it| matches!(it, Site::Tracepoint(_))) {
        return Err(Error::Hook {
            site: site.to_string(),
            reasons: "a tracepoint has no duration\n  name the function that contains it, which `kflame callers` shows".into(),
        });
    }
    if let Some(site) = sites.iter().find(|it| it.is_inside()) {
        return Err(Error::Hook {
            site: site.to_string(),
            reasons:
                "an instruction has no duration\n  `kflame span` times from one place to another"
                    .into(),
        });
    }
    match perf_counters(options) {
        count if count > timing_limit::MAX_PERF_COUNTERS.0 as usize => {
            Err(Error::TooManyCounters(count))
        }
        _ => Ok(()),
    }
}

fn perf_counters(options: &TimingOptions) -> usize {
    options.counters.iter().filter(|it| !it.is_clock()).count()
}

/// Also gives the number of nodes that each CPU has room for.
pub(super) fn load(
    kernel: &Kernel,
    programs: &TimedPrograms<'_>,
    options: &TimingOptions,
    progress: &mut dyn Progress,
) -> Result<(LoadedStacks, usize), Error> {
    let mut setup = StackSetup::new(kernel, OBJECT, &options.hooks.scope)?;
    setup.hook(programs)?;
    setup.base.needs_context = true;
    let awaits_results = programs.await_results();
    if awaits_results && options.hooks.every > 1 {
        return Err(Error::NotWithResults("--every"));
    } else if awaits_results && options.by.iter().any(Expression::is_queuer) {
        return Err(Error::NotWithResults("`$queuer`"));
    }
    setup.settings.values_at_return = awaits_results.into();
    setup.count_stacks(
        &options.stacks,
        Some(Transport::Counts),
        Some(if awaits_results {
            LOGS_RING_BYTES
        } else {
            RING_BYTES
        }),
        progress,
    )?;
    setup.settings.urgent = options.urgent.into();

    let nodes = NODE_BUDGET_BYTES / size_of::<types::node_stats>() / setup.cpus;
    let nodes = nodes.clamp(FEWEST_NODES, MOST_NODES);
    let measures = options.counter_measures().into_iter().chain([WALL]);
    // With results, user space makes them.
    let has_histograms = options.histograms && !awaits_results;
    setup.size_histograms(if has_histograms { HISTOGRAM_BUCKETS } else { 1 })?;
    let settings = types::timing_settings {
        // Calls are picked whole, and not hit by hit.
        measure_below: one_in(options.hooks.every),
        slower_than_ns: options.slower_than.unwrap_or_default().as_nanos() as u64,
        perf_counters: perf_counters(options) as u32,
        nodes: nodes as u32,
        histograms: measures.fold(0, |bits, it| bits | u32::from(has_histograms) << it),
        timelines: options.slower_than.is_some().into(),
        awaits_results: awaits_results.into(),
        histograms_by_node: (!options.by.is_empty()).into(),
    };
    let object = &mut setup.base.object;
    object.set(".rodata.timing", &settings)?;
    object.set_entries("nodes", nodes)?;
    object.set_entries("node_keys", nodes)?;
    object.set_entries("node_stats", nodes * setup.cpus)?;
    if awaits_results {
        object.set_entries("call_logs", limit::THREAD_SLOTS.0 as usize)?;
    }
    object.set_entries(
        "perf_counters",
        timing_limit::MAX_PERF_COUNTERS.0 as usize * setup.cpus,
    )?;
    let timelines = options
        .slower_than
        .map_or(1, |_| limit::THREAD_SLOTS.0 as usize);
    object.set_entries("timelines", timelines)?;
    let harm = "some sleeps are charged as running time, or not at all";
    setup
        .base
        .helpers
        .push(Helper::new("sched_switch", "kflame_switch", harm));
    setup.base.templates.extend(calibration::TEMPLATES);
    Ok((setup.load()?, nodes))
}

//! Fits the timing programs and their maps to the request and to the kernel.

use kflame_filter::{Compiler, Insn, Probe, Query};
use kflame_kernel::{Kernel, Site};

use super::{TimingOptions, WALL, calibration};
use crate::bpf::types::{self, timing_limit};
use crate::callers;
use crate::error::Error;
use crate::hook::Helper;
use crate::options::{CallersOptions, Progress, Transport};
use crate::probes::{Prepared, one_in};
use crate::selection::Timed;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/timing.bpf.o"));

const RING_BYTES: u32 = 4 << 20;
/// The nodes of all CPUs together take at most this much, down to the fewest that are of use.
const NODE_BUDGET_BYTES: usize = 64 << 20;
const FEWEST_NODES: usize = 1 << 11;
const MOST_NODES: usize = 1 << 15;
const HISTOGRAM_BUCKETS: usize = 1 << 16;

/// How the callers of each outermost call are found.
pub(super) fn stack_options(options: &TimingOptions) -> CallersOptions {
    CallersOptions {
        hooks: options.hooks.clone(),
        depth: options.depth,
        offsets: options.offsets,
        transport: Some(Transport::Counts),
        unwinder: options.unwinder,
        ring_bytes: Some(RING_BYTES),
        through_work: options.through_work,
        user: options.user,
        by: options.by.clone(),
    }
}

/// Also gives the number of nodes that each CPU has room for.
pub(super) fn load<'a>(
    kernel: &'a Kernel,
    sites: &[Site],
    options: &TimingOptions,
    stack_options: &'a CallersOptions,
    progress: &mut dyn Progress,
) -> Result<(Prepared<'a>, usize), Error> {
    if let Some(site @ Site::Tracepoint(_)) =
        sites.iter().find(|it| matches!(it, Site::Tracepoint(_)))
    {
        return Err(Error::Hook {
            site: site.to_string(),
            reasons: "a tracepoint has no duration\n  name the function that contains it, which `kflame callers` shows".into(),
        });
    }
    let perf_counters = options.counters.iter().filter(|it| !it.is_clock()).count();
    if perf_counters > timing_limit::MAX_PERF_COUNTERS.0 as usize {
        return Err(Error::TooManyCounters(perf_counters));
    }
    let mut setup = callers::configure(kernel, OBJECT, sites, stack_options, progress)?;
    if setup.selection.bounds.iter().any(|bound| bound.at_return()) {
        return Err(Error::ReturnValueTooLate);
    }
    setup.selection.timed = Some(Timed {
        in_hard_interrupt: sites
            .first()
            .and_then(|site| hard_interrupt_test(kernel, site)),
    });
    setup.selection.takes_stacks = options.depth > 1 || options.is_split();
    // Calls are picked whole, and not hit by hit.
    setup.settings.measure_below = one_in(1);
    setup.settings.urgent = options.urgent.into();

    let nodes = NODE_BUDGET_BYTES / size_of::<types::node_stats>() / setup.cpus;
    let nodes = nodes.clamp(FEWEST_NODES, MOST_NODES);
    let measures = options.counter_measures().into_iter().chain([WALL]);
    let buckets = if options.histograms {
        HISTOGRAM_BUCKETS
    } else {
        1
    };
    let settings = types::timing_settings {
        measure_below: one_in(options.hooks.every),
        slower_than_ns: options.slower_than.unwrap_or_default().as_nanos() as u64,
        perf_counters: perf_counters as u32,
        nodes: nodes as u32,
        histograms: measures.fold(0, |bits, it| bits | u32::from(options.histograms) << it),
        timelines: options.slower_than.is_some().into(),
        buckets: buckets as u32,
        histograms_by_node: options.by.is_some().into(),
    };
    let object = &mut setup.object;
    object.set(".rodata.timing", &settings)?;
    object.set_entries("nodes", nodes)?;
    object.set_entries("node_keys", nodes)?;
    object.set_entries("node_stats", nodes * setup.cpus)?;
    object.set_entries("histograms", buckets)?;
    object.set_entries("buckets", buckets)?;
    object.set_entries(
        "perf_counters",
        timing_limit::MAX_PERF_COUNTERS.0 as usize * setup.cpus,
    )?;
    let timelines = options
        .slower_than
        .map_or(1, |_| timing_limit::THREAD_SLOTS.0 as usize);
    object.set_entries("timelines", timelines)?;
    let harm = "some sleeps are charged as running time, or not at all";
    setup
        .helpers
        .push(Helper::new("sched_switch", "kflame_switch", harm));
    setup.templates.extend(calibration::TEMPLATES);
    Ok((setup.load()?, nodes))
}

fn hard_interrupt_test(kernel: &Kernel, site: &Site) -> Option<Vec<Insn>> {
    let query = Query {
        filter: Some("$context == irq".parse().ok()?),
        ..Query::default()
    };
    let bound = Compiler::new(kernel).bind(&query, site).ok()?;
    bound.filter(Probe::Kprobe).ok()?
}

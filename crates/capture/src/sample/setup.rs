//! Loads the sampling program, and opens its events on every CPU.

use std::io;
use std::os::fd::OwnedFd;

use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys as sys;

use super::schedule::{KEEP_ALL, random_fraction, thinned_counter};
use super::trigger::timer;
use super::triggers::{Periods, Triggers};
use super::{Pace, SampleOptions};
use crate::bpf::{LoadTarget, Loaded, Parts, Unloaded, types};
use crate::error::{During, Error, describe, problem_in};
use crate::hook::{Helper, Helpers};
use crate::options::Progress;
use crate::stacks::{CpuAreas, take_user_stacks};
use crate::unwinding;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sample.bpf.o"));
const PROGRAM: &str = "kflame_sample";
const USER_PROGRAM: &str = "kflame_user";
const RING_BYTES: usize = 8 << 20;
/// Every sampled instruction has a name of its own.
const NAMES: usize = 128 << 10;
const MAX_FRAMES: u32 = types::limit::MAX_FRAMES.0;

pub(super) struct Prepared {
    pub helpers: Helpers,
    pub object: Loaded,
    pub areas: CpuAreas,
    pub triggers: Triggers,
    /// The room that each stack's record has for a value.
    pub value_bytes: usize,
}

pub(super) fn prepare(
    kernel: &Kernel,
    options: &SampleOptions,
    progress: &mut dyn Progress,
) -> Result<Prepared, Error> {
    if let Some(problem) = kernel.environment().stack_depth_problem() {
        progress.note(&format!("{}\n  {}", problem.cause, problem.fix));
    }
    let attribute = match &options.pace {
        Pace::Timer { .. } => timer(),
        Pace::Counter { counter, .. } => counter.attribute(),
    };
    let software = attribute.type_ == sys::PERF_TYPE_SOFTWARE;
    let (period, keep_below) = match options.pace {
        Pace::Timer { hertz } => (1_000_000_000 / u64::from(hertz), KEEP_ALL),
        Pace::Counter { period, .. } if options.jitter => {
            thinned_counter(period, software, random_fraction())
        }
        Pace::Counter { period, .. } => (period.into(), KEEP_ALL),
    };
    let possible = libbpf_rs::num_possible_cpus().during("count the CPUs")?;
    let counters = CpuAreas::counters_for(possible);
    let (object, helpers, value_bytes) =
        load_maps(kernel, options, keep_below, possible, counters)?;
    let areas = CpuAreas::new(object.mapping("cpu_areas")?, possible, counters);
    let program = load_program(&object, options)?;

    let periods = match options.pace {
        Pace::Timer { hertz } if options.jitter => Periods::Jittered { hertz },
        _ => Periods::Fixed(period),
    };
    let triggers = Triggers::open(attribute, periods, program, possible);
    Ok(Prepared {
        helpers,
        object,
        areas,
        triggers: triggers.map_err(|error| refusal(&options.pace, software, &error))?,
        value_bytes,
    })
}

/// Also gives the room for a value.
fn load_maps(
    kernel: &Kernel,
    options: &SampleOptions,
    keep_below: u64,
    cpus: usize,
    counters: usize,
) -> Result<(Loaded, Helpers, usize), Error> {
    // The function that a sample must lie beneath may be further out than the frames shown.
    let depth = match options.beneath.is_empty() {
        true => (options.depth as u32).clamp(1, MAX_FRAMES),
        false => MAX_FRAMES,
    };
    let mut settings = types::stack_settings {
        measure_below: keep_below,
        depth,
        counters: counters as u32,
        ..Default::default()
    };
    unwinding::configure(kernel, options.unwinder, &mut settings)?;
    let mut object = Unloaded::open(OBJECT)?;
    let mut helpers = Helper::for_modules(kernel)?;
    if options.user {
        take_user_stacks(&mut object, &mut settings, options.depth)?;
    }
    let value_bytes = settings.value_bytes as usize;
    helpers.extend(options.scope.configure(&mut object)?);
    for map in [
        "known_frames",
        "name_ids",
        "stacks",
        "splits",
        "user_stacks",
        "user_objects",
    ] {
        object.allocate_lazily(map)?;
    }
    object.set_entries("known_frames", NAMES)?;
    object.set_entries("name_ids", NAMES)?;
    object.set(".rodata.stacks", &settings)?;
    object.set_entries("records", RING_BYTES)?;
    object.set_entries("cpu_areas", cpus)?;
    object.set_value_size("cpu_areas", CpuAreas::area_bytes(counters))?;
    object.set_entries("stacks", counters)?;
    object.set_key_size(
        "stacks",
        size_of::<u64>() + depth as usize * size_of::<u32>(),
    )?;
    object.set_entries("splits", if options.user { counters } else { 1 })?;
    object.set_key_size("splits", size_of::<u64>() + value_bytes)?;
    let object =
        object.load(&[vec![program_name(options)], Helpers::templates(&helpers)].concat())?;
    options.scope.activate(&object)?;
    let helpers = Helpers::attach(kernel, &object, helpers)?;
    Ok((object, helpers, value_bytes))
}

fn program_name(options: &SampleOptions) -> &'static str {
    if options.user { USER_PROGRAM } else { PROGRAM }
}

fn load_program(object: &Loaded, options: &SampleOptions) -> Result<OwnedFd, Error> {
    let target = LoadTarget::of_type(sys::BPF_PROG_TYPE_PERF_EVENT);
    let template = object.template(program_name(options));
    let loaded = template.load(&Parts::default(), target);
    loaded.during("load the sampling program")
}

fn refusal(pace: &Pace, software: bool, error: &io::Error) -> Error {
    let lacking = matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP)
    );
    Error::Sampling {
        event: pace.event(),
        reason: match lacking && !software {
            true => "this machine has no such hardware counter, or none that can interrupt\n  \
                     cpu-clock, page-faults and context-switches work everywhere"
                .into(),
            false if problem_in(error).is_some() => error.to_string(),
            false => format!("{}\n  `kflame doctor` checks this kernel", describe(error)),
        },
    }
}

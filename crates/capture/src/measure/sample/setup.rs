//! Loads the sampling program, and opens its events on every CPU.

use std::io;

use kflame_kernel::Kernel;
use kflame_profile::text;
use libbpf_rs::libbpf_sys as sys;

use super::schedule::{KEEP_ALL, random_fraction, thinned_counter};
use super::triggers::{Periods, Triggers};
use super::{Pace, SampleOptions};
use crate::bpf::{LoadTarget, Parts, types};
use crate::counter::software_event;
use crate::error::{During, Error, problem_in};
use crate::options::{Progress, StackOptions};
use crate::stacks::{LoadedStacks, StackSetup};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sample.bpf.o"));
const PROGRAM: &str = "kflame_sample";
const USER_PROGRAM: &str = "kflame_user";
const RING_BYTES: usize = 8 << 20;
/// Every sampled instruction has a name of its own.
const NAMES: usize = 128 << 10;

pub(super) fn prepare(
    kernel: &Kernel,
    options: &SampleOptions,
    progress: &mut dyn Progress,
) -> Result<(LoadedStacks, Triggers), Error> {
    let attribute = match &options.pace {
        Pace::Timer { .. } => software_event(sys::PERF_COUNT_SW_CPU_CLOCK),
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
    let mut setup = StackSetup::new(kernel, OBJECT, &options.scope)?;
    setup.settings.measure_below = keep_below;
    size_maps(&mut setup, options, progress)?;
    let name = match options.stacks.user {
        true => USER_PROGRAM,
        false => PROGRAM,
    };
    let cpus = setup.cpus;
    setup.base.templates.push(name);
    let loaded = setup.load()?;
    let target = LoadTarget::of_type(sys::BPF_PROG_TYPE_PERF_EVENT);
    let template = loaded.probes.object.template(name);
    let program = template.load(&Parts::default(), target);
    let program = program.during("load the sampling program")?;

    let periods = match options.pace {
        Pace::Timer { hertz } if options.jitter => Periods::Jittered { hertz },
        _ => Periods::Fixed(period),
    };
    match Triggers::open(attribute, periods, program, cpus) {
        Ok(triggers) => Ok((loaded, triggers)),
        Err(error) => Err(refusal(&options.pace, software, &error)),
    }
}

fn size_maps(
    setup: &mut StackSetup<'_>,
    options: &SampleOptions,
    progress: &mut dyn Progress,
) -> Result<(), Error> {
    let StackOptions {
        depth,
        unwinder,
        user,
        ..
    } = options.stacks;
    // The function that a sample must lie beneath may be further out than the frames shown.
    let unwound = match options.beneath.is_empty() {
        true => depth,
        false => types::limit::MAX_FRAMES.0 as usize,
    };
    setup.take_stacks(unwound, unwinder, progress)?;
    if user {
        setup.take_user_stacks(depth)?;
    }
    setup.size_counters(usize::MAX)?;
    setup.base.size_ring(RING_BYTES)?;
    let object = &mut setup.base.object;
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
    object.set_entries("name_ids", NAMES)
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
            false => format!(
                "{}\n  `kflame doctor` checks this kernel",
                text::cause(error)
            ),
        },
    }
}

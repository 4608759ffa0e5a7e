//! Fits the stack-counting programs and their maps to the request and to the kernel.

use kflame_filter::{Query, Values};
use kflame_kernel::{Kernel, Site};

use crate::bpf::types;
use crate::error::Error;
use crate::hook::Helper;
use crate::options::{CallersOptions, HookOptions, Progress, Silent, Transport, Unwinder};
use crate::probes::{LRU_ENTRIES_PER_CPU, Prepared, Setup};
use crate::selection::Selection;
use crate::stacks::{CpuAreas, take_user_stacks};
use crate::unwinding::KnownStacks;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernel_callers.bpf.o"));
const USER_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/callers.bpf.o"));

/// Each CPU can bring a burst of new stacks, but few do at once.
const COUNTS_RING_BYTES_PER_CPU: usize = 1 << 20;
const MOST_COUNTS_RING_BYTES: usize = 4 << 20;
/// Records wait while a file's symbols are read.
const USER_RING_BYTES: usize = 8 << 20;
const ROWS_RING_BYTES: usize = 32 << 20;
/// The table of stacks takes all its memory at the start, since a program that allocated would
/// show up in its own profile. Deep stacks get fewer entries.
const STACK_TABLE_BYTES: usize = 16 << 20;
/// What the kernel adds to each key.
const ENTRY_OVERHEAD_BYTES: usize = 72;
const PENDING_WORK: usize = 16 << 10;

pub(super) fn load<'a>(
    kernel: &'a Kernel,
    sites: &[Site],
    options: &'a CallersOptions,
    progress: &mut dyn Progress,
) -> Result<Prepared<'a>, Error> {
    let elf = if options.user { USER_OBJECT } else { OBJECT };
    configure(kernel, elf, sites, options, progress)?.load()
}

/// For any object that is built on `count_stack.h`.
pub(crate) fn configure<'a>(
    kernel: &'a Kernel,
    elf: &[u8],
    sites: &[Site],
    options: &'a CallersOptions,
    progress: &mut dyn Progress,
) -> Result<Setup<'a>, Error> {
    let selection = select(kernel, sites, options, progress)?;
    let transport = choose_transport(kernel, options, progress);
    let mut setup = Setup::new(kernel, elf, selection, &options.hooks)?;
    let unwinder = match transport {
        Transport::Counts => options.unwinder,
        Transport::Rows => Unwinder::Kernel,
    };
    setup.take_stacks(options.depth, unwinder, progress)?;
    if options.through_work {
        follow_work(&mut setup, transport)?;
    }
    if options.user {
        take_user_stacks(&mut setup.object, &mut setup.settings, options.depth)?;
    }

    // Each key has a word of its own before the names, or the value.
    let word = size_of::<u64>();
    let key_bytes = word + setup.settings.depth as usize * size_of::<u32>();
    let most_stacks = STACK_TABLE_BYTES / (key_bytes + ENTRY_OVERHEAD_BYTES);
    let (counters, default_ring, frame_bytes) = match transport {
        Transport::Counts => (
            CpuAreas::counters_for(setup.cpus),
            match options.user {
                true => USER_RING_BYTES,
                false => MOST_COUNTS_RING_BYTES.min(setup.cpus * COUNTS_RING_BYTES_PER_CPU),
            },
            size_of::<u32>(),
        ),
        Transport::Rows => (0, ROWS_RING_BYTES, size_of::<types::row>()),
    };
    let ring = options
        .ring_bytes
        .map_or(default_ring, |bytes| bytes as usize);
    setup.size_ring(ring, size_of::<types::stack_header>(), frame_bytes)?;
    let Setup {
        object, settings, ..
    } = &mut setup;
    settings.counters = counters as u32;
    settings.rows = (transport == Transport::Rows).into();
    settings.remember = settings.walks;

    let value_bytes = settings.value_bytes as usize;
    object.set_entries("stacks", counters.clamp(1, most_stacks))?;
    object.set_key_size("stacks", key_bytes)?;
    object.set_entries("splits", if value_bytes > 0 { counters.max(1) } else { 1 })?;
    object.set_key_size("splits", word + value_bytes)?;
    if settings.remember != 0 {
        object.set_value_size("known_stacks", KnownStacks::bytes(settings.hooks as usize))?;
    }
    Ok(setup)
}

fn follow_work(setup: &mut Setup<'_>, transport: Transport) -> Result<(), Error> {
    if transport == Transport::Rows {
        return Err(Error::WorkByRows);
    }
    setup.settings.through_work = 1;
    setup.settings.has_origins = 1;
    // The queuer's name travels where a value would.
    let value_bytes = &mut setup.settings.value_bytes;
    *value_bytes = types::limit::TASK_NAME_BYTES.0.max(*value_bytes);
    let harm = "some work may lack its queuer, or have another's";
    setup.helpers.extend([
        Helper::new("workqueue_execute_end", "kflame_worked", harm).or_iterator("kflame_worked_k"),
        Helper::new("workqueue_execute_start", "kflame_work", harm).or_iterator("kflame_work_k"),
        Helper::new("workqueue_queue_work", "kflame_queue", harm),
    ]);
    let entries = PENDING_WORK + LRU_ENTRIES_PER_CPU * setup.cpus;
    setup.object.set_entries("queued_work", entries)?;
    setup.object.set_entries("working_tasks", entries)
}

fn select(
    kernel: &Kernel,
    sites: &[Site],
    options: &CallersOptions,
    progress: &mut dyn Progress,
) -> Result<Selection, Error> {
    let query = Query {
        filter: options.hooks.filter.clone(),
        values: options
            .by
            .clone()
            .map_or(Values::None, |by| Values::These(vec![by])),
        value_bytes: types::limit::MAX_LABEL_BYTES.0 as usize,
    };
    let selection = Selection::new(kernel, sites, &query, progress)?;
    match &options.by {
        Some(by) if selection.bounds.iter().any(|bound| bound.shows_pointer()) => {
            Err(Error::SplitByPointer(by.text().to_owned()))
        }
        _ => Ok(selection),
    }
}

fn choose_transport(
    kernel: &Kernel,
    options: &CallersOptions,
    progress: &mut dyn Progress,
) -> Transport {
    if !kernel.environment().addresses_hidden {
        return options.transport.unwrap_or(Transport::Counts);
    }
    let transport = options.transport.unwrap_or(Transport::Rows);
    if let Some(problem) = kernel.environment().address_problem() {
        let effect = match transport {
            Transport::Rows => "each hit goes by the slower rows transport",
            Transport::Counts => "the kernel unwinds every stack",
        };
        progress.note(&format!(
            "{}, so {effect}\n  {}",
            problem.cause, problem.fix
        ));
    }
    transport
}

/// The programs as a default run would load them, but never told to count.
pub(crate) fn load_idle<'a>(kernel: &'a Kernel, sites: &[Site]) -> Result<Prepared<'a>, Error> {
    static DEFAULTS: std::sync::LazyLock<CallersOptions> =
        std::sync::LazyLock::new(|| CallersOptions {
            hooks: HookOptions::default(),
            depth: 8,
            offsets: false,
            transport: None,
            unwinder: Unwinder::default(),
            ring_bytes: None,
            through_work: false,
            user: false,
            by: None,
        });
    load(kernel, sites, &DEFAULTS, &mut Silent)
}

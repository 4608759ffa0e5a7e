//! Fits the programs for spans and their maps to the request and to the kernel.

use std::mem::offset_of;

use kflame_kernel::Kernel;

use super::programs::{SPARE, SpanPrograms};
use super::{SpanHook, SpanKind, SpanOptions, SpanPart};
use crate::bpf::types::{column, span, span_settings};
use crate::error::Error;
use crate::options::{Progress, Transport};
use crate::stacks::{LoadedStacks, StackSetup, one_in};
use crate::unwinding::OwnTypes;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/span.bpf.o"));
/// Stacks come in bursts, as when every allocation is hooked.
const RING_BYTES: u32 = 8 << 20;
const HISTOGRAM_BUCKETS: usize = 1 << 17;
/// Locks that have lately been contended, and their holders.
const CONTENDED_LOCKS: usize = 16 << 10;

/// How much of `struct span` a run uses.
pub(super) fn slot_bytes(settings: &span_settings) -> usize {
    match settings.slower_than_ns {
        0 => offset_of!(span, more_key) + (settings.key_words as usize - 1) * size_of::<u64>(),
        _ => size_of::<span>(),
    }
}

pub(super) fn load(
    kernel: &Kernel,
    hooks: &[SpanHook],
    programs: &SpanPrograms,
    options: &SpanOptions,
    progress: &mut dyn Progress,
) -> Result<(LoadedStacks, span_settings), Error> {
    let are_allocations = options.kind == SpanKind::Allocations;
    let single = hooks.iter().filter(|it| it.part == SpanPart::Begins);
    let mut settings = span_settings {
        measure_below: one_in(options.hooks.every),
        slower_than_ns: (options.slower_than.as_ref())
            .map_or(0, |it| it.0.as_nanos().max(1) as u64),
        // With half of the slots free, one span in four billion finds all its places taken.
        slot_bits: options.most_open.max(16).next_power_of_two().ilog2() + 1,
        key_words: single.map(|it| it.key.len() as u32).fold(1, u32::max),
        sums: (!are_allocations).into(),
        reads_clock: (!are_allocations || options.older_than.is_some()).into(),
        histograms_by_counter: (!options.by.is_empty()).into(),
        ignores_own_work: are_allocations.into(),
        has_spares: (options.kind != SpanKind::Requests).into(),
        ..Default::default()
    };
    let mut setup = StackSetup::new(kernel, OBJECT, &options.hooks.scope)?;
    setup.hook(programs)?;
    setup
        .base
        .templates
        .extend((settings.has_spares != 0).then_some(SPARE));
    let last_column = match options.kind {
        SpanKind::Allocations => column::COLUMN_HITS,
        SpanKind::Requests => {
            setup.settings.weighs = hooks.iter().any(|it| it.weight.is_some()).into();
            column::COLUMN_LONGEST
        }
        SpanKind::Waits => {
            let types = OwnTypes(kernel.btf()?, kernel.types(None)?);
            let owner = |lock| types.offset(&format!("{lock}.owner")).unwrap_or(-1);
            [
                settings.mutex_owner,
                settings.rwsem_owner,
                settings.rtmutex_owner,
            ] = ["mutex", "rw_semaphore", "rt_mutex_base"].map(owner);
            settings.blames = 1;
            setup.size_lru("contended_locks", CONTENDED_LOCKS)?;
            setup.size_lru("held_locks", CONTENDED_LOCKS)?;
            column::COLUMN_BLAME
        }
    };
    setup.columns = last_column.0 as usize + 1;
    setup.size_histograms(if are_allocations {
        1
    } else {
        HISTOGRAM_BUCKETS
    })?;
    setup.count_stacks(
        &options.stacks,
        Some(Transport::Counts),
        Some(RING_BYTES),
        progress,
    )?;
    let object = &mut setup.base.object;
    object.set(".rodata.spans", &settings)?;
    object.set_entries("open_spans", 1 << settings.slot_bits)?;
    object.set_value_size("open_spans", slot_bytes(&settings))?;
    Ok((setup.load()?, settings))
}

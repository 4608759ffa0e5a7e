//! The settings and maps that every object built on `hooks.h` and `unwind.h` has.

use std::sync::Arc;

use kflame_kernel::Kernel;

use super::{Prepared, facts};
use crate::bpf::{Unloaded, page_size, types};
use crate::error::{During, Error};
use crate::hook::{Helper, Helpers, Programs};
use crate::options::{HookOptions, Progress, Unwinder};
use crate::selection::Selection;
use crate::stacks::CpuAreas;
use crate::unwinding;

const RING_RECORD_HEADER_BYTES: usize = 8;
const MAX_FRAMES: u32 = types::limit::MAX_FRAMES.0;
/// Calls that can be under way at once.
const SAVED_CALLS: usize = 16 << 10;
/// Tasks that have lately entered a function which has a `.part`.
const LAST_STARTS: usize = 4 << 10;
/// Addresses whose names are kept, besides two for each hook.
const NAMES: usize = 32 << 10;
/// The free entries of an LRU map that each CPU keeps in hand.
pub(crate) const LRU_ENTRIES_PER_CPU: usize = 128;

/// Its owner may change the settings and size its own maps, and then loads it.
pub(crate) struct Setup<'a> {
    kernel: &'a Kernel,
    options: &'a HookOptions,
    pub selection: Selection,
    pub object: Unloaded,
    pub settings: types::stack_settings,
    pub cpus: usize,
    pub helpers: Vec<Helper>,
    /// Besides those of the selection and the helpers
    pub templates: Vec<&'static str>,
}

/// The threshold under which 32 random bits fall once in `count` times.
pub(crate) fn one_in(count: u32) -> u64 {
    (1 << 32) / u64::from(count.max(1))
}

impl<'a> Setup<'a> {
    pub fn new(
        kernel: &'a Kernel,
        elf: &[u8],
        selection: Selection,
        options: &'a HookOptions,
    ) -> Result<Self, Error> {
        Ok(Self {
            kernel,
            options,
            object: Unloaded::open(elf)?,
            settings: types::stack_settings {
                measure_below: one_in(options.every),
                hooks: selection.sites.len() as u32,
                value_bytes: selection.value_bytes() as u32,
                saves_arguments: selection.saves_arguments().into(),
                preemptible: kernel.can_preempt().into(),
                has_preempt_kfuncs: kernel.can_hold_off_preemption().into(),
                jumps_to_trampolines: kernel.jumps_to_trampolines().into(),
                ..Default::default()
            },
            selection,
            helpers: Vec::new(),
            templates: Vec::new(),
            cpus: libbpf_rs::num_possible_cpus().during("count the CPUs")?,
        })
    }

    pub fn take_stacks(
        &mut self,
        depth: usize,
        unwinder: Unwinder,
        progress: &mut dyn Progress,
    ) -> Result<(), Error> {
        if let Some(problem) = self.kernel.environment().stack_depth_problem() {
            progress.note(&format!("{}\n  {}", problem.cause, problem.fix));
        }
        self.settings.depth = (depth as u32).clamp(1, MAX_FRAMES);
        unwinding::configure(self.kernel, unwinder, &mut self.settings)?;
        self.selection.takes_stacks = true;
        self.helpers.extend(Helper::for_modules(self.kernel)?);
        let names = NAMES + 2 * self.selection.sites.len();
        self.object.set_entries("known_frames", names)?;
        self.object.set_entries("name_ids", names)
    }

    /// For records of a header, the values, and `frame_bytes` for each frame.
    pub fn size_ring(
        &mut self,
        bytes: usize,
        header: usize,
        frame_bytes: usize,
    ) -> Result<(), Error> {
        let ring = bytes.next_power_of_two().max(page_size());
        let settings = &self.settings;
        let record = header + settings.value_bytes as usize + settings.depth as usize * frame_bytes;
        if record + RING_RECORD_HEADER_BYTES >= ring {
            return Err(Error::RingTooSmall { ring, record });
        }
        self.object.set_entries("records", ring)
    }

    pub fn load(mut self) -> Result<Prepared<'a>, Error> {
        let (mut object, counters) = (self.object, self.settings.counters as usize);
        self.helpers
            .extend(self.options.scope.configure(&mut object)?);
        let (sites, has_parts) = (&self.selection.sites, self.selection.have_parts());
        self.settings.has_parts = has_parts.into();
        if has_parts && self.settings.depth == 0 {
            unwinding::configure(self.kernel, Unwinder::Kernel, &mut self.settings)?;
        }
        object.set(".rodata.stacks", &self.settings)?;
        object.set_entries("cpu_areas", self.cpus)?;
        object.set_value_size("cpu_areas", CpuAreas::area_bytes(counters))?;
        let in_hand = LRU_ENTRIES_PER_CPU * self.cpus;
        if self.selection.saves_arguments() && self.selection.timed.is_none() {
            object.set_entries("saved_calls", SAVED_CALLS + in_hand)?;
        }
        if has_parts {
            object.set_entries("last_starts", LAST_STARTS + in_hand)?;
        }
        object.set_entries("hook_facts", sites.len().max(1))?;

        let templates = [
            self.selection.templates(),
            Helpers::templates(&self.helpers),
            self.templates,
        ];
        let object = object.load(&templates.concat())?;
        if has_parts || self.selection.timed.is_some() {
            facts::publish(self.kernel, &object, sites, self.options.follow_reload)?;
        }
        self.options.scope.activate(&object)?;
        let areas = CpuAreas::new(object.mapping("cpu_areas")?, self.cpus, counters);
        Ok(Prepared {
            kernel: self.kernel,
            options: self.options,
            selection: self.selection,
            settings: self.settings,
            areas: Arc::new(areas),
            helpers: self.helpers,
            object,
        })
    }
}

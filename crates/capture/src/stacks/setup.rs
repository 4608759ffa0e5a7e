//! The settings and maps of an object that is built on `common/state.h` and the headers in `stack`.

use kflame_kernel::Kernel;

use super::{CpuAreas, machinery};
use crate::attach::{Helper, Programs};
use crate::bpf::page_size;
use crate::bpf::types::{self, deferral, limit, user_limit};
use crate::error::{During, Error};
use crate::options::{Progress, Scope, StackOptions, Transport, Unwinder};
use crate::session::{Probes, Setup};
use crate::unwinding::{self, KnownStacks};

const WORD: usize = size_of::<u64>();
const RING_RECORD_HEADER_BYTES: usize = 8;
const MAX_FRAMES: u32 = limit::MAX_FRAMES.0;
/// Calls that can be under way at once.
const SAVED_CALLS: usize = 16 << 10;
/// Tasks that have lately entered a function which has a `.part`.
const LAST_STARTS: usize = 4 << 10;
/// Addresses whose names are kept, besides two for each hook.
const NAMES: usize = 32 << 10;
/// The free entries of an LRU map that each CPU keeps in hand.
const LRU_ENTRIES_PER_CPU: usize = 128;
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
/// Work items, timers and tasklets that are waiting to run.
const PENDING_WORK: usize = 64 << 10;
/// Tasks that have lately run some, or been interrupted for some.
const RUNNERS: usize = 16 << 10;

pub(crate) struct StackSetup<'a> {
    pub base: Setup<'a>,
    pub settings: types::stack_settings,
    pub cpus: usize,
    /// How many words each stack has. It must be set before the counters are sized.
    pub columns: usize,
    /// Its programs read return addresses, even if they take no stacks.
    pub reads_returns: bool,
    unwinder: Unwinder,
    remembers: bool,
}

/// The maps exist, and nothing is attached yet.
pub(crate) struct LoadedStacks {
    pub probes: Probes,
    pub settings: types::stack_settings,
    pub areas: CpuAreas,
}

/// The threshold under which 32 random bits fall once in `count` times.
pub(crate) fn one_in(count: u32) -> u64 {
    (1 << 32) / u64::from(count.max(1))
}

impl<'a> StackSetup<'a> {
    pub fn new(kernel: &'a Kernel, elf: &[u8], scope: &'a Scope) -> Result<Self, Error> {
        Ok(Self {
            base: Setup::new(kernel, elf, scope)?,
            settings: types::stack_settings {
                measure_below: one_in(1),
                ..Default::default()
            },
            cpus: libbpf_rs::num_possible_cpus().during("count the CPUs")?,
            columns: 1,
            reads_returns: false,
            unwinder: Unwinder::Kernel,
            remembers: false,
        })
    }

    /// For programs on functions and tracepoints. It must come first.
    pub fn hook(&mut self, programs: &dyn Programs) -> Result<(), Error> {
        let (kernel, settings) = (self.base.kernel, &mut self.settings);
        settings.hooks = programs.sites().len() as u32;
        settings.value_bytes = programs.value_bytes() as u32;
        settings.saves_arguments = programs.save_arguments().into();
        settings.has_parts = programs.have_parts().into();
        settings.preemptible = kernel.can_preempt().into();
        settings.has_preempt_kfuncs = kernel.can_hold_off_preemption().into();
        settings.jumps_to_trampolines = kernel.jumps_to_trampolines().into();
        if programs.save_arguments() {
            self.size_lru("saved_calls", SAVED_CALLS)?;
        }
        if programs.have_parts() {
            self.size_lru("last_starts", LAST_STARTS)?;
        }
        self.base.templates.extend(programs.templates());
        self.base
            .object
            .set_entries("hook_facts", programs.sites().len().max(1))
    }

    pub fn take_stacks(
        &mut self,
        depth: usize,
        unwinder: Unwinder,
        progress: &mut dyn Progress,
    ) -> Result<(), Error> {
        let Setup {
            kernel,
            object,
            helpers,
            ..
        } = &mut self.base;
        if let Some(problem) = kernel.environment().stack_depth_problem() {
            progress.note(&problem.to_string());
        }
        self.settings.depth = (depth as u32).clamp(1, MAX_FRAMES);
        self.unwinder = unwinder;
        helpers.extend(Helper::for_modules(kernel)?);
        let names = NAMES + 2 * self.settings.hooks as usize;
        object.set(".rodata.machinery", &machinery::rules())?;
        object.set_entries("known_frames", names)?;
        object.set_entries("name_ids", names)
    }

    /// Call it before any key is sized by `value_bytes`.
    pub fn take_user_stacks(&mut self, depth: usize) -> Result<(), Error> {
        let (object, settings) = (&mut self.base.object, &mut self.settings);
        settings.user_depth = (depth as u32).clamp(1, MAX_FRAMES);
        settings.has_origins = 1;
        settings.page_shift = page_size().trailing_zeros().into();
        // Only a stack that has a value has a key with room for an origin.
        settings.value_bytes = settings.value_bytes.max(WORD as u32);
        object.set_entries("user_walks", limit::WALKS_PER_CPU.0 as usize)?;
        object.set_entries("user_objects", user_limit::MAX_OBJECTS.0 as usize)?;
        object.set_entries("user_stacks", user_limit::MAX_USER_STACKS.0 as usize)?;
        object.set_key_size("user_stacks", (1 + settings.user_depth as usize) * WORD)
    }

    /// For an object that is built on `stack/count_stack.h`. `None` leaves the choice to this.
    pub fn count_stacks(
        &mut self,
        options: &StackOptions,
        transport: Option<Transport>,
        ring_bytes: Option<u32>,
        progress: &mut dyn Progress,
    ) -> Result<Transport, Error> {
        let transport = choose_transport(self.base.kernel, transport, progress);
        let by_rows = transport == Transport::Rows;
        let unwinder = if by_rows {
            Unwinder::Kernel
        } else {
            options.unwinder
        };
        self.take_stacks(options.depth, unwinder, progress)?;
        if options.through_work && by_rows {
            return Err(Error::WorkByRows);
        } else if options.through_work {
            self.follow_work(progress)?;
        }
        if options.wakers {
            self.name_origins();
            let harm = "some sleeps lack their wakers";
            self.base
                .helpers
                .push(Helper::new("sched_waking", "kflame_waking", harm));
        }
        if options.user {
            self.take_user_stacks(options.depth)?;
        }
        let (ring, frame_bytes) = match transport {
            Transport::Rows => (ROWS_RING_BYTES, size_of::<types::row>()),
            Transport::Counts if options.user => (USER_RING_BYTES, size_of::<u32>()),
            Transport::Counts => (
                MOST_COUNTS_RING_BYTES.min(self.cpus * COUNTS_RING_BYTES_PER_CPU),
                size_of::<u32>(),
            ),
        };
        let ring = ring_bytes.map_or(ring, |bytes| bytes as usize);
        self.size_ring(ring, size_of::<types::stack_header>(), frame_bytes)?;
        self.settings.rows = by_rows.into();
        self.remembers = true;
        self.size_counters(STACK_TABLE_BYTES).map(|()| transport)
    }

    /// The table of stacks takes at most `table_bytes`.
    pub fn size_counters(&mut self, table_bytes: usize) -> Result<(), Error> {
        let (object, settings) = (&mut self.base.object, &mut self.settings);
        let counters = match settings.rows {
            0 => CpuAreas::counters_for(self.cpus, self.columns),
            _ => 0,
        };
        settings.counters = counters as u32;
        // Each key has a word of its own before the names, or the value.
        let key_bytes = WORD + settings.depth as usize * size_of::<u32>();
        let (most_stacks, value_bytes) = (
            table_bytes / (key_bytes + ENTRY_OVERHEAD_BYTES),
            settings.value_bytes as usize,
        );
        object.set_entries("stacks", counters.clamp(1, most_stacks))?;
        object.set_key_size("stacks", key_bytes)?;
        object.set_entries("splits", if value_bytes > 0 { counters.max(1) } else { 1 })?;
        object.set_key_size("splits", WORD + value_bytes)
    }

    /// For records of a header, the values, and `frame_bytes` for each frame.
    pub fn size_ring(
        &mut self,
        bytes: usize,
        header: usize,
        frame_bytes: usize,
    ) -> Result<(), Error> {
        let (ring, settings) = (self.base.size_ring(bytes)?, &self.settings);
        let record = header + settings.value_bytes as usize + settings.depth as usize * frame_bytes;
        match record + RING_RECORD_HEADER_BYTES < ring {
            true => Ok(()),
            false => Err(Error::RingTooSmall { ring, record }),
        }
    }

    pub fn load(mut self) -> Result<LoadedStacks, Error> {
        let (object, mut settings) = (&mut self.base.object, self.settings);
        // Telling a function's parts apart takes return addresses too.
        if settings.depth > 0 || settings.has_parts != 0 || self.reads_returns {
            unwinding::configure(self.base.kernel, self.unwinder, &mut settings)?;
        }
        if self.remembers && settings.walks != 0 {
            settings.remember = 1;
            object.set_value_size("known_stacks", KnownStacks::bytes(settings.hooks as usize))?;
        }
        let counters = settings.counters as usize;
        object.set(".rodata.stacks", &settings)?;
        object.set_entries("cpu_areas", self.cpus)?;
        object.set_value_size("cpu_areas", CpuAreas::area_bytes(counters * self.columns))?;
        let probes = self.base.load()?;
        let areas = CpuAreas::new(
            probes.object.mapping("cpu_areas")?,
            self.cpus,
            counters,
            self.columns,
        );
        Ok(LoadedStacks {
            probes,
            settings,
            areas,
        })
    }

    /// The name of a queuer or a waker travels where a value would.
    fn name_origins(&mut self) {
        self.base.needs_context = true;
        let value_bytes = &mut self.settings.value_bytes;
        *value_bytes = limit::TASK_NAME_BYTES.0.max(*value_bytes);
    }

    fn follow_work(&mut self, progress: &mut dyn Progress) -> Result<(), Error> {
        self.settings.through_work = 1;
        self.settings.has_origins = 1;
        self.name_origins();
        let (kernel, helpers) = (self.base.kernel, &mut self.base.helpers);
        let harm = "some work may lack its queuer, or have another's";
        let on = |tracepoint, template| Helper::new(tracepoint, template, harm);
        let run = |tracepoint, kind: deferral| on(tracepoint, "kflame_work").with_part(kind.0);
        helpers.extend([
            on("workqueue_execute_end", "kflame_worked").or_iterator("kflame_worked_k"),
            run("workqueue_execute_start", deferral::DEFERRAL_WORK).or_iterator("kflame_work_k"),
            on("workqueue_queue_work", "kflame_queue"),
            on("timer_expire_exit", "kflame_worked"),
            run("timer_expire_entry", deferral::DEFERRAL_TIMER),
            on("timer_cancel", "kflame_cancel"),
            on("timer_start", "kflame_arm"),
            on("hrtimer_expire_exit", "kflame_worked"),
            run("hrtimer_expire_entry", deferral::DEFERRAL_HRTIMER),
            on("hrtimer_cancel", "kflame_cancel"),
            on("hrtimer_start", "kflame_hr_arm"),
        ]);
        if kernel.btf()?.typedef("btf_trace_tasklet_entry").is_some()
            && kernel.environment().kprobe_pmu
        {
            let schedulers = ["__tasklet_schedule", "__tasklet_hi_schedule"];
            helpers.extend([
                on("tasklet_exit", "kflame_worked"),
                run("tasklet_entry", deferral::DEFERRAL_TASKLET),
                Helper::on_functions(&schedulers, "kflame_schedule", harm),
            ]);
        } else {
            progress.note("tasklets are not followed: that needs kprobes, and Linux 6.4 or later");
        }
        self.base.object.set_entries("queued_work", PENDING_WORK)?;
        self.size_lru("deferred_runs", RUNNERS)
    }

    pub fn size_histograms(&mut self, buckets: usize) -> Result<(), Error> {
        self.settings.buckets = buckets as u32;
        self.base.object.set_entries("histograms", buckets)?;
        self.base.object.set_entries("buckets", buckets)
    }

    pub fn size_lru(&mut self, map: &str, entries: usize) -> Result<(), Error> {
        self.base
            .object
            .set_entries(map, entries + LRU_ENTRIES_PER_CPU * self.cpus)
    }
}

fn choose_transport(
    kernel: &Kernel,
    wanted: Option<Transport>,
    progress: &mut dyn Progress,
) -> Transport {
    if !kernel.environment().addresses_hidden {
        return wanted.unwrap_or(Transport::Counts);
    }
    let transport = wanted.unwrap_or(Transport::Rows);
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

//! Streams or counts system calls, from the tracepoints at their entry and exit.

mod filters;
mod reader;
mod rules;
mod sweep;

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use kflame_filter::Expression;
use kflame_kernel::Kernel;
use kflame_profile::{Accounting, TargetHits};
use kflame_syscalls::{Abi, Call, Count, SLOTS, Selection};
use libbpf_rs::{MapCore, MapFlags};

use crate::bpf::{Control, Loaded, Mapping, Plain, RingThread, Unloaded, page_size, types};
use crate::error::{During, Error};
use crate::hook::{Helper, Helpers, Hooks, Programs};
use crate::losses;
use crate::options::{Progress, Scope, Sink};
use crate::probes::settle;
use filters::Filters;
use reader::CallReader;
use sweep::Sweep;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/syscalls.bpf.o"));
const RING_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct SyscallsOptions {
    pub scope: Scope,
    pub selection: Selection,
    pub filter: Option<Expression>,
    pub only_failed: bool,
    /// Send no call to the sink.
    pub only_counts: bool,
    pub ring_bytes: Option<u32>,
}

/// A running trace. Dropping it detaches.
pub struct Syscalls {
    /// On the exit and on the entry
    hooks: Vec<Hooks>,
    helpers: Helpers,
    sweep: Sweep,
    /// As of `stop`
    missed: Option<u64>,
    consumer: RingThread<CallReader>,
    control: Control,
    stats: Mapping,
    only_counts: bool,
    selected: usize,
    counts: Vec<Count>,
    object: Loaded,
}

impl Syscalls {
    pub fn start(
        kernel: &Kernel,
        options: &SyscallsOptions,
        sink: impl for<'a> Sink<Call<'a>>,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let filters = Filters::new(kernel, options, progress)?;
        let (rules, selected) = rules::build(options, &filters);
        let filtered = |tracepoint, raw, iterator| {
            let helper = Helper::new(tracepoint, raw, "").or_iterator(iterator);
            helper.with_filter(filters.code().map(Vec::from))
        };
        // In this order, so that no entry is seen before its exit could be.
        let hooks = [
            filtered("sys_exit", "kflame_exit", "kflame_exit_k"),
            filtered("sys_enter", "kflame_enter", "kflame_enter_k"),
        ];
        let (object, helpers) = load(options, &filters, &hooks)?;
        let mut bytes: Vec<u8> = rules.iter().flat_map(Plain::as_bytes).copied().collect();
        let table = object.map(".data.rules");
        // It has room for a second ABI, which arm64 does not use.
        bytes.resize(table.value_size() as usize, 0);
        let filled = table.update(&0u32.to_ne_bytes(), &bytes, MapFlags::ANY);
        filled.during("describe the system calls to the kernel")?;

        let reader = CallReader::new(object.mapping(".data.stats")?, Box::new(sink));
        let mut syscalls = Self {
            consumer: RingThread::start(&object, reader)?,
            sweep: Sweep::load(kernel, &object, filters.code())?,
            helpers: Helpers::attach(kernel, &object, helpers)?,
            hooks: Result::from_iter(hooks.iter().map(|it| it.attach(kernel, &object)))?,
            missed: None,
            control: Control::of(&object)?,
            stats: object.mapping(".data.stats")?,
            only_counts: options.only_counts,
            selected,
            counts: Vec::new(),
            object,
        };
        if let Some(note) = syscalls.inexactness() {
            progress.note(&note);
        }
        syscalls
            .hooks
            .iter_mut()
            .for_each(Hooks::count_misses_from_now);
        syscalls.helpers.count_misses_from_now();
        syscalls.control.set_counting(true);
        Ok(syscalls)
    }

    /// Such as `3 system calls by tracepoint`.
    pub fn attached(&self) -> String {
        let calls = kflame_profile::text::counted(self.selected as u64, "system call");
        format!("{calls} by tracepoint")
    }

    /// Ends the trace, once the sink has had every call, those still under way among them.
    pub fn stop(&mut self, warn: &mut dyn FnMut(&str)) -> Accounting {
        self.control.set_counting(false);
        // A call that is missed at both ends is one call.
        self.missed = self
            .hooks
            .iter()
            .map(Hooks::missed)
            .try_fold(0, |most, it| Some(it?.max(most)));
        self.consumer.drain();
        if let Err(error) = self.sweep.run() {
            warn(&error.to_string());
        }
        let accounting = settle(|| {
            self.consumer.drain();
            self.take_stock()
        });
        self.consumer.reader().finish(accounting.lost);
        accounting
    }

    /// What the result lacks and why, once it has stopped.
    pub fn losses(&self) -> Vec<String> {
        let no_storage = self.stat(offset_of!(types::syscall_stats, no_storage));
        let unpaired = self.stat(offset_of!(types::syscall_stats, unpaired));
        let lost = self.stat(offset_of!(types::syscall_stats, lost));
        let warnings = [
            losses::lacks(
                lost.saturating_sub(no_storage + unpaired),
                "call",
                "that found the ring full",
                "raise --ring-size, trace fewer calls with -e or --where, or only count them with --counts",
            ),
            losses::lacks(
                no_storage,
                "call",
                "of tasks for which the kernel could not allocate memory at once",
                "run again, with more memory free if it is short",
            ),
            losses::lacks(
                unpaired,
                "call",
                "whose exit the kernel did not show to kflame",
                "see the calls that were missed",
            ),
            losses::of_misses(self.missed.unwrap_or(0), self.inexactness()),
        ];
        warnings
            .into_iter()
            .flatten()
            .chain(self.helpers.warnings())
            .collect()
    }

    fn inexactness(&self) -> Option<String> {
        self.hooks.iter().find_map(Hooks::inexactness)
    }

    /// The calls that passed the filters, as of `stop`.
    pub fn counts(&self) -> &[Count] {
        &self.counts
    }

    /// How many calls were under way at `stop`, and so never met the filter.
    pub fn unjudged(&self) -> u64 {
        self.stat(offset_of!(types::syscall_stats, unjudged))
    }

    /// How many calls 32-bit Arm programs have made. None of them is traced.
    pub fn foreign(&self) -> u64 {
        self.stat(offset_of!(types::syscall_stats, foreign))
    }

    fn stat(&self, offset: usize) -> u64 {
        self.stats.u64(offset).load(SeqCst)
    }

    fn take_stock(&mut self) -> Accounting {
        self.counts = self.read_counts();
        let reader = self.consumer.reader();
        let mut targets: Vec<TargetHits> = Vec::new();
        for count in &self.counts {
            let name = count.name();
            let counted = match self.only_counts {
                true => count.calls,
                false => reader.received(count.abi, count.slot),
            };
            match targets.iter_mut().find(|target| target.name == name) {
                Some(target) => target.counted += counted,
                None => targets.push(TargetHits { name, counted }),
            }
        }
        let admitted: u64 = self.counts.iter().map(|count| count.calls).sum();
        Accounting {
            hits: admitted
                + self.stat(offset_of!(types::syscall_stats, no_storage))
                + self.stat(offset_of!(types::syscall_stats, unpaired)),
            counted: targets.iter().map(|target| target.counted).sum(),
            lost: self.stat(offset_of!(types::syscall_stats, lost)),
            failed_reads: self.stat(offset_of!(types::syscall_stats, failed_reads)),
            missed: self.missed,
            helper_misses: self.helpers.missed(),
            backend: "tracepoint".into(),
            transport: if self.only_counts {
                "counts"
            } else {
                "records"
            }
            .into(),
            every: 1,
            targets,
            ..Default::default()
        }
    }

    fn read_counts(&self) -> Vec<Count> {
        let map = self.object.map("counts");
        let read = |index: usize| {
            let key = (index as u32).to_ne_bytes();
            let cpus = map.lookup_percpu(&key, MapFlags::ANY).ok()??;
            let sum = |of: fn(types::syscall_count) -> u64| {
                let each = cpus.iter().filter_map(|it| Plain::split_from(it));
                each.map(|(count, _)| of(count)).sum()
            };
            Some(Count {
                abi: Abi::HOST[index / SLOTS],
                slot: index % SLOTS,
                calls: sum(|it| it.calls),
                errors: sum(|it| it.errors),
                total_ns: sum(|it| it.total_ns),
            })
        };
        let all = (0..Abi::HOST.len() * SLOTS).filter_map(read);
        all.filter(|count| count.calls > 0).collect()
    }
}

/// Also gives the helpers that are needed.
fn load(
    options: &SyscallsOptions,
    filters: &Filters,
    hooks: &[Helper],
) -> Result<(Loaded, Vec<Helper>), Error> {
    let mut object = Unloaded::open(OBJECT)?;
    let mut helpers = Vec::from_iter(options.scope.configure(&mut object)?);
    let settings = types::syscall_settings {
        only_failed: options.only_failed.into(),
        only_counts: options.only_counts.into(),
        filter_needs_result: filters.needs_result.into(),
    };
    object.set(".rodata.syscalls", &settings)?;
    let ring = match options.ring_bytes {
        _ if options.only_counts => 0,
        Some(bytes) => bytes as usize,
        None => RING_BYTES,
    };
    object.set_entries("records", ring.next_power_of_two().max(page_size()))?;
    if !options.only_counts {
        let harm = "an exec may show addresses in place of its strings";
        helpers.push(
            Helper::new("sched_process_exec", "kflame_exec", harm).or_iterator("kflame_exec_k"),
        );
    }
    let templates = hooks.iter().chain(&helpers).flat_map(Helper::templates);
    let object = object.load(&Vec::from_iter(templates.chain([sweep::TEMPLATE])))?;
    options.scope.activate(&object)?;
    Ok((object, helpers))
}

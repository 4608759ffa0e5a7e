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

use crate::attach::{Helper, Programs};
use crate::bpf::{Loaded, Mapping, Plain, RingThread, types};
use crate::error::{During, Error};
use crate::options::{Progress, Scope, Sink};
use crate::session::{Measure, Probes, Session, Setup, losses};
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

/// When it has stopped, the sink has had every call, those still under way among them.
pub struct Syscalls {
    sweep: Sweep,
    stats: Mapping,
    only_counts: bool,
    selected: usize,
    counts: Vec<Count>,
}

impl Syscalls {
    pub fn start(
        kernel: &Kernel,
        options: &SyscallsOptions,
        sink: impl for<'a> Sink<Call<'a>>,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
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
        let mut probes = load(kernel, options, &filters, &hooks)?;
        let object = &probes.object;
        let mut bytes: Vec<u8> = rules.iter().flat_map(Plain::as_bytes).copied().collect();
        let table = object.map(".data.rules");
        // It has room for a second ABI, which arm64 does not use.
        bytes.resize(table.value_size() as usize, 0);
        let filled = table.update(&0u32.to_ne_bytes(), &bytes, MapFlags::ANY);
        filled.during("describe the system calls to the kernel")?;

        let reader = CallReader::new(object.mapping(".data.stats")?, Box::new(sink));
        let consumer = RingThread::start(object, reader)?;
        let syscalls = Self {
            sweep: Sweep::load(kernel, object, filters.code())?,
            stats: object.mapping(".data.stats")?,
            only_counts: options.only_counts,
            selected,
            counts: Vec::new(),
        };
        let hooks = Result::from_iter(hooks.iter().map(|it| it.attach(kernel, object)))?;
        probes.attach(kernel, hooks)?;
        Session::start(probes, consumer, syscalls, progress)
    }

    fn stat(&self, offset: usize) -> u64 {
        self.stats.u64(offset).load(SeqCst)
    }
}

impl Session<Syscalls> {
    /// The calls that passed the filters, as of `stop`.
    pub fn counts(&self) -> &[Count] {
        &self.measure.counts
    }

    /// How many calls were under way at `stop`, and so never met the filter.
    pub fn unjudged(&self) -> u64 {
        self.measure
            .stat(offset_of!(types::syscall_stats, unjudged))
    }

    /// How many calls 32-bit Arm programs have made. None of them is traced.
    pub fn foreign(&self) -> u64 {
        self.measure.stat(offset_of!(types::syscall_stats, foreign))
    }
}

impl Measure for Syscalls {
    type Consumer = CallReader;

    fn attached(&self, _: &Probes) -> String {
        let calls = kflame_profile::text::counted(self.selected as u64, "system call");
        format!("{calls} by tracepoint")
    }

    fn account(&mut self, probes: &Probes, consumer: &RingThread<CallReader>) -> Accounting {
        self.counts = read_counts(&probes.object);
        let reader = consumer.reader();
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
            missed: probes.missed(),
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

    fn stopping(&mut self, consumer: &mut RingThread<CallReader>) -> Option<String> {
        consumer.drain();
        self.sweep.run().err().map(|error| error.to_string())
    }

    fn finish(
        &mut self,
        _: &Probes,
        reader: &mut CallReader,
        accounting: &mut Accounting,
    ) -> Vec<String> {
        reader.finish(accounting.lost);
        Vec::new()
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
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
            losses::of_misses(probes.missed().unwrap_or(0), probes.inexactness()),
        ];
        warnings.into_iter().flatten().collect()
    }
}

fn read_counts(object: &Loaded) -> Vec<Count> {
    let map = object.map("counts");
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

fn load(
    kernel: &Kernel,
    options: &SyscallsOptions,
    filters: &Filters,
    hooks: &[Helper],
) -> Result<Probes, Error> {
    let mut setup = Setup::new(kernel, OBJECT, &options.scope)?;
    let settings = types::syscall_settings {
        only_failed: options.only_failed.into(),
        only_counts: options.only_counts.into(),
        filter_needs_result: filters.needs_result.into(),
    };
    setup.object.set(".rodata.syscalls", &settings)?;
    let ring = match options.ring_bytes {
        _ if options.only_counts => 0,
        Some(bytes) => bytes as usize,
        None => RING_BYTES,
    };
    setup.size_ring(ring)?;
    if !options.only_counts {
        let harm = "an exec may show addresses in place of its strings";
        setup.helpers.push(
            Helper::new("sched_process_exec", "kflame_exec", harm).or_iterator("kflame_exec_k"),
        );
    }
    setup
        .templates
        .extend(hooks.iter().flat_map(Helper::templates));
    setup.templates.push(sweep::TEMPLATE);
    setup.load()
}

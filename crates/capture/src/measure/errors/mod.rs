//! Watches the results of functions, and reports the failed calls beneath each root that fails.

mod reader;

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use kflame_kernel::{Function, Kernel, Site};
use kflame_profile::Accounting;
use kflame_profile::text::counted;

use crate::attach::{Code, Helper, Hooks, Programs, Refusal, Role};
use crate::bpf::types::{loss, watched_function};
use crate::bpf::{Loaded, Mapping, Placeholder, RingThread};
use crate::error::Error;
use crate::options::{Backend, HookOptions, Progress, Silent};
use crate::session::{Measure, Probes, Session, losses};
use crate::stacks::{CpuAreas, LoadedStacks, StackSetup};
use reader::FailureReader;
pub use reader::{FailedCall, Failure};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/errors.bpf.o"));
const RING_BYTES: usize = 16 << 20;

/// Which results are failures. The order is that of `enum result_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultType {
    Int,
    Long,
    /// NULL is one too.
    Pointer,
    /// Whatever would be one in any of those
    Unknown,
}

/// The order is that of `enum root_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    No,
    /// Its failures are reported, unless it is beneath another root.
    Outermost,
    /// It handles a netlink request, and its failures are reported even if the system call succeeds.
    Netlink,
}

#[derive(Clone, Debug)]
pub struct Watched {
    pub function: Function,
    pub result_type: ResultType,
    pub root: Root,
}

#[derive(Clone, Debug, Default)]
pub struct ErrorsOptions {
    pub hooks: HookOptions,
    /// The roots come first. Each is there once.
    pub watched: Vec<Watched>,
    /// The roots' conditional instructions, whose outcomes are reported too.
    pub branches: Vec<Function>,
}

/// One of the three sets of hooks, which each have their own link and count of misses.
struct Set {
    sites: Vec<Site>,
    /// The place of its first site among the watched functions. `None` for branches.
    first: Option<usize>,
}

impl Programs for Set {
    fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn template(&self, _: usize, role: Role) -> Option<&'static str> {
        match (role, self.first) {
            (Role::Entry, None) => Some("kflame_branch"),
            (Role::Entry, Some(_)) => Some("kflame_enter"),
            (Role::Return, Some(_)) => Some("kflame_leave"),
            (Role::Session, Some(_)) => Some("kflame_watch"),
            _ => None,
        }
    }

    fn code(&self, _: usize, _: Role) -> Result<Code, Refusal> {
        Ok(Code::default().with_constant(Placeholder::Part, self.first.unwrap_or(0) as u32))
    }
}

/// It adds nothing to a profile: its owner takes the failures.
pub struct Errors {
    attached: String,
    areas: CpuAreas,
    modules_loaded: Mapping,
    /// The kernel's count of their misses is of no use: nearly all are calls in interrupts, and
    /// those that the programs make themselves.
    others: Vec<Hooks>,
}

impl Errors {
    pub fn start(
        kernel: &Kernel,
        options: &ErrorsOptions,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let (hooks, watched) = (&options.hooks, &options.watched);
        let set = |functions: Vec<&Function>, first| Set {
            sites: functions.into_iter().cloned().map(Site::Function).collect(),
            first,
        };
        let count = watched.iter().take_while(|it| it.root != Root::No).count();
        let functions =
            |range: &'_ [Watched], first| set(range.iter().map(|it| &it.function).collect(), first);
        let roots = functions(&watched[..count], Some(0));
        let others = functions(&watched[count..], Some(count));
        let branches = set(options.branches.iter().collect(), None);

        let mut setup = StackSetup::new(kernel, OBJECT, &hooks.scope)?;
        setup.hook(&roots)?;
        setup.base.templates.extend(branches.templates());
        (setup.reads_returns, setup.base.needs_context) = (true, true);
        if !others.sites.is_empty() {
            let on_load = Helper::for_modules(kernel)?.into_iter().take(1);
            setup.base.helpers.extend(on_load);
        }
        setup.base.size_ring(RING_BYTES)?;
        setup.base.object.set_entries("watched", watched.len())?;
        let LoadedStacks {
            mut probes, areas, ..
        } = setup.load()?;
        publish(kernel, &probes.object, watched)?;
        let consumer = RingThread::start(&probes.object, FailureReader::new(watched))?;

        let root_hooks = Hooks::attach(kernel, &probes.object, &roots, hooks, &mut Silent)?;
        probes.attach(kernel, vec![root_hooks])?;
        let mut attached = counted(watched.len() as u64, "function");
        if !options.branches.is_empty() {
            attached += &format!(
                " and {}",
                counted(options.branches.len() as u64, "conditional instruction")
            );
        }
        let mut errors = Self {
            attached,
            areas,
            modules_loaded: probes.object.mapping(".data.modules")?,
            others: Vec::new(),
        };
        // Everything is slower once the whole kernel is hooked, so that comes last.
        for (set, backend) in [(branches, Backend::Kprobe), (others, Backend::KprobeMulti)] {
            let options = HookOptions {
                backend: Some(backend),
                ..hooks.clone()
            };
            if !set.sites.is_empty() {
                errors.others.push(Hooks::attach(
                    kernel,
                    &probes.object,
                    &set,
                    &options,
                    progress,
                )?);
            }
        }
        Session::start(probes, consumer, errors, progress)
    }
}

fn publish(kernel: &Kernel, object: &Loaded, watched: &[Watched]) -> Result<(), Error> {
    let (table, symbols) = (object.mapping("watched")?, kernel.symbols()?);
    // The kernel rounds each value of an array up to whole words.
    let entry_bytes = size_of::<watched_function>().next_multiple_of(8);
    for (it, entry) in watched.iter().zip((0..).step_by(entry_bytes)) {
        let (start, bytes) = (it.function.address, symbols.bytes_from(it.function.address));
        table
            .u32(entry + offset_of!(watched_function, start))
            .store(start as u32, Relaxed);
        table
            .u32(entry + offset_of!(watched_function, bytes))
            .store(bytes.unwrap_or(0), Relaxed);
        table
            .u16(entry + offset_of!(watched_function, result_type))
            .store(it.result_type as u16, Relaxed);
        table
            .u16(entry + offset_of!(watched_function, root_kind))
            .store(it.root as u16, Relaxed);
    }
    Ok(())
}

impl Session<Errors> {
    /// Those since the last call, each with its count, in the order of when they last came.
    pub fn take_failures(&mut self) -> Vec<(Failure, u64)> {
        self.consumer.reader().take()
    }
}

impl Measure for Errors {
    type Consumer = FailureReader;

    fn attached(&self, _: &Probes) -> String {
        self.attached.clone()
    }

    fn account(&mut self, probes: &Probes, consumer: &RingThread<FailureReader>) -> Accounting {
        let (counted, stats) = (consumer.reader().counted, self.areas.stats());
        let by_programs = stats.unarmed + stats.unmatched_returns;
        Accounting {
            hits: stats.hits,
            counted,
            lost: stats.lost.iter().sum(),
            missed: match probes.missed() {
                Some(by_kernel) => Some(by_kernel + by_programs),
                None => Some(by_programs).filter(|&it| it > 0),
            },
            backend: probes.hooks[0].backend_names(),
            every: 1,
            ..Accounting::default()
        }
    }

    fn finish(&mut self, _: &Probes, _: &mut FailureReader, _: &mut Accounting) -> Vec<String> {
        let warning = "a module was loaded during the run, and its functions were not watched, so later errors may be born further in than shown\n  load it first; to see its probe fail, bind the device again through sysfs";
        Vec::from_iter((self.modules_loaded.u32(0).load(Relaxed) > 0).then(|| warning.into()))
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
        let (stats, advice) = (
            self.areas.stats(),
            "narrow the run with a TARGET, --pid or --cgroup",
        );
        let unseen = (stats.unmatched_returns > 0).then(|| {
            format!(
                "the returns of {} were not seen, so some paths may end too early\n  stop other BPF tools",
                counted(stats.unmatched_returns, "call")
            )
        });
        let cause = "made while too many other tasks were inside hooked functions";
        let warnings = [
            losses::lacks(
                stats.lost[loss::LOSS_RING.0 as usize],
                "failure",
                "that found the ring full",
                advice,
            ),
            losses::lacks(stats.unarmed, "call", cause, advice),
            losses::of_misses(probes.missed().unwrap_or(0), probes.inexactness()),
            unseen,
        ];
        warnings.into_iter().flatten().collect()
    }
}

//! `locks`: spans from contention_begin to contention_end, and the holders that they wait for.

use std::collections::BTreeMap;

use kflame_capture::{SpanHook, SpanOptions, SpanPart, SpanReport, SpanStack};
use kflame_filter::Expression;
use kflame_kernel::{AddressNames, Kernel, machinery};
use kflame_profile::{CallCost, Frame, Lock, Metric, NodeId, Profile, UNKNOWN, Unit};
use rustc_hash::FxHashMap;

use super::canvas::{self, Canvas};
use super::{Subject, cost_of, functions_named};

/// The flags of contention_begin
const SPIN: u64 = 1;
const READ: u64 = 2;
const WRITE: u64 = 4;
const RT: u64 = 8;
const PERCPU: u64 = 16;
const MUTEX: u64 = 32;
/// In place of an address, it stands for the lock of the task's own address space.
const MMAP_LOCK: u64 = 1;
const UNSEEN: &str = "[holder not seen]";
/// Enough to see past the lock's own code, or the tick's.
const LEAST_DEPTH: usize = 16;

/// Each runs only if tasks sleep on the lock, but for the last, which runs at every tick.
const HOLDERS: [(&str, SpanPart); 4] = [
    ("__mutex_unlock_slowpath", SpanPart::Unlocks),
    ("rwsem_wake", SpanPart::Unlocks),
    ("rt_mutex_slowunlock", SpanPart::Unlocks),
    ("update_process_times", SpanPart::Ticks),
];
/// How the names of the functions start that take locks, after any underscores.
const LOCKING: [&str; 17] = [
    "mutex_lock",
    "ww_mutex_",
    "rt_mutex_",
    "rtlock_",
    "rt_spin_",
    "rt_read_",
    "rt_write_",
    "rwbase_",
    "rwsem_",
    "down_",
    "percpu_down_",
    "raw_",
    "do_raw_",
    "queued_",
    "native_queued_",
    "pv_queued_",
    "resilient_queued_",
];

#[derive(Default)]
pub struct Locks {
    addresses: AddressNames,
    /// By address and flags. A module's lock keeps its name after the module has gone.
    locks: FxHashMap<(u64, u64), Lock>,
}

fn kind(flags: u64) -> String {
    let name = match flags {
        _ if flags & MUTEX != 0 => "mutex",
        _ if flags & PERCPU != 0 => "percpu-rwsem",
        SPIN => "spinlock",
        _ if flags & SPIN != 0 => "rwlock",
        RT => "rtmutex",
        0 => "semaphore",
        _ => "rwsem",
    };
    match flags & (READ | WRITE) {
        READ => format!("{name}:R"),
        WRITE => format!("{name}:W"),
        _ => name.into(),
    }
}

fn takes_lock(frame: &Frame) -> bool {
    let name = frame.name.trim_start_matches('_');
    frame.module.is_none() && (name == "down" || LOCKING.iter().any(|it| name.starts_with(it)))
}

impl Locks {
    fn lock_of(&mut self, stack: &SpanStack) -> Lock {
        let [address, flags] = [0, 1].map(|it| stack.numbers.get(it).copied().unwrap_or(0));
        let describe = || Lock {
            name: match address {
                MMAP_LOCK => Some("mmap_lock".into()),
                _ => self.addresses.variable(address),
            },
            kind: kind(flags),
        };
        self.locks
            .entry((address, flags))
            .or_insert_with(describe)
            .clone()
    }

    fn labels(&mut self, report: &SpanReport, stack: &SpanStack) -> Vec<Frame> {
        let lock = Frame::marker(match self.lock_of(stack) {
            Lock {
                name: Some(name),
                kind,
            } => format!("{name} ({kind})"),
            Lock { name: None, kind } => kind,
        });
        canvas::labels(report, stack)
            .cloned()
            .chain([lock])
            .collect()
    }

    fn unseen_holder(
        &mut self,
        report: &SpanReport,
        stack: &SpanStack,
        profile: &mut Profile,
    ) -> NodeId {
        let path = self
            .labels(report, stack)
            .into_iter()
            .chain([Frame::marker(UNSEEN)]);
        let path: Vec<_> = path.map(|it| profile.intern(it)).collect();
        profile.stack(&path, false)
    }
}

impl Subject for Locks {
    fn metrics(&self) -> Vec<Metric> {
        let time = |name| Metric::new(name, Unit::Nanoseconds);
        vec![time("wait"), time("blame"), Metric::count("waits")]
    }

    fn hooks(&self, kernel: &Kernel, options: &mut SpanOptions) -> anyhow::Result<Vec<SpanHook>> {
        options.stacks.depth = options.stacks.depth.max(LEAST_DEPTH);
        // Only a lock in a variable has a name, and all of those lie within 2 GiB of the kernel's
        // code. Each other address would take a counter of its own.
        let code = kernel
            .symbols()?
            .named("schedule")
            .next()
            .map_or(0, |it| it.address);
        let lowest = code.wrapping_sub(1 << 31);
        // On PREEMPT_RT, most who want an rwsem wait for the rtmutex within.
        let within = match kernel.is_realtime() {
            true => "|| arg0 == &$task->mm->mmap_lock.rwbase.rtmutex",
            false => "",
        };
        let numbers = format!(
            "(u64)arg0 * ({code}UL && (u64)arg0 - {lowest}UL < 1UL << 32) + (arg0 == &$task->mm->mmap_lock {within}), \
             arg1 & ~((arg1 & {MUTEX}) / {MUTEX} * {SPIN})"
        );
        options.by.splice(..0, Expression::list(&numbers)?);
        // On PREEMPT_RT, a reader waits for the rtmutex within, which has a span of its own.
        let mut filter = format!("arg1 != {}", RT | READ);
        filter.extend(options.hooks.filter.iter().map(|it| format!(" && ({it})")));
        let hook = |site, part| SpanHook {
            site,
            part,
            filter: None,
            weight: None,
            key: Vec::new(),
        };
        let key = Expression::list("arg0, $task")?;
        let mut hooks = vec![
            SpanHook {
                filter: Some(filter.parse()?),
                weight: Some("arg1".parse()?),
                key: key.clone(),
                ..hook(
                    kernel.own_tracepoint("lock", "contention_begin")?,
                    SpanPart::Begins,
                )
            },
            SpanHook {
                key,
                ..hook(
                    kernel.own_tracepoint("lock", "contention_end")?,
                    SpanPart::Ends,
                )
            },
        ];
        for (name, part) in HOLDERS {
            hooks.extend(
                functions_named(kernel, name)?
                    .into_iter()
                    .map(|it| hook(it, part)),
            );
        }
        Ok(hooks)
    }

    fn draw(
        &mut self,
        report: &SpanReport,
        canvas: &mut Canvas,
        profile: &mut Profile,
    ) -> Vec<CallCost> {
        canvas.place(report, profile, |stack| {
            let mut frames: Vec<_> = canvas::frames(report, stack).collect();
            if stack.part == SpanPart::Ticks
                && let Some(entry) = frames
                    .iter()
                    .position(|it| machinery::starts_interrupt(&it.name))
            {
                frames.drain(..=entry);
            }
            Some((self.labels(report, stack), frames))
        });
        // A lock without a name is known by its kind, and the function that takes it.
        let mut rows = BTreeMap::<_, (CallCost, FxHashMap<String, u64>)>::new();
        for (stack, node) in canvas.placed(report) {
            let it = &stack.figures;
            if stack.part != SpanPart::Begins {
                canvas.add(node, &[0, it.blame_ns]);
                continue;
            }
            // A spin that looks open has rather ended unseen, but a task can sleep for ever.
            let spins = stack.numbers.get(1).is_some_and(|flags| flags & SPIN != 0);
            let (open, open_ns) = if spins { (0, 0) } else { (it.open, it.open_ns) };
            let (waits, wait_ns) = (it.ended + open, it.wall_ns + open_ns);
            canvas.add(node, &[wait_ns, 0, waits]);
            if it.blame_ns > 0 {
                canvas.add(
                    self.unseen_holder(report, stack, profile),
                    &[0, it.blame_ns],
                );
            }
            let function = canvas::frames(report, stack).find(|it| !takes_lock(it));
            let function = function.map_or(UNKNOWN.into(), |it| {
                Frame {
                    offset: None,
                    ..it.clone()
                }
                .label()
            });
            let lock = self.lock_of(stack);
            let key = (
                canvas::by(report, stack),
                lock.name.is_none().then(|| function.clone()),
                lock,
            );
            let (row, waiters) = rows.entry(key).or_default();
            row.merge(&CallCost {
                calls: waits,
                total: wait_ns,
                own: wait_ns,
                ..cost_of(it)
            });
            *waiters.entry(function).or_default() += wait_ns;
        }
        let rows = rows.into_iter().filter(|(_, (row, _))| row.calls > 0);
        rows.map(|((by, _, lock), (row, waiters))| CallCost {
            function: waiters
                .into_iter()
                .map(|(name, ns)| (ns, name))
                .max()
                .unwrap_or_default()
                .1,
            by,
            metric: "wait".into(),
            lock: Some(lock),
            ..row
        })
        .collect()
    }
}

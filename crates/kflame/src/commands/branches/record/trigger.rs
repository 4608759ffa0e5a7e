//! `--snapshot-on`: the first matching hit freezes perf's buffers.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kflame_branch::CpuList;
use kflame_branch::record::{Control, Perf};
use kflame_capture::{
    Capture, Event, Events, EventsOptions, HookOptions, Session, Sink, SlowCall, StackOptions,
    Timing, TimingOptions,
};
use kflame_profile::Unit;
use kflame_profile::text::{amount, counted};
use rustix::time::{ClockId, clock_gettime};

use super::Args;
use crate::commands::find_sites;
use crate::console;
use crate::run::Lifetime;

const RING_BYTES: u32 = 1 << 20;

pub struct Trigger {
    hooks: Hooks,
    state: Shared,
    follows_command: bool,
}

enum Hooks {
    Hits(Box<Session<Events>>),
    SlowCalls(Box<Session<Timing>>),
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    cpus: Option<CpuList>,
    armed: Option<Armed>,
    fired: Option<Fired>,
}

struct Armed {
    since_ns: u64,
    /// The work of recording must not end it.
    own_processes: [u32; 2],
    perf: Control,
    end_run: Box<dyn Fn() + Send>,
}

pub struct Fired {
    cause: String,
    time_ns: u64,
    /// Until perf said that all buffers stood still. `None` if it had ended with COMMAND.
    delay_ns: Option<u64>,
}

impl Trigger {
    pub fn attach(args: &Args, hooks: HookOptions, lifetime: &Lifetime) -> anyhow::Result<Self> {
        let (kernel, sites) = find_sites(&args.snapshot_on, &hooks)?;
        let state = Shared::default();
        lock(&state.0).cpus = args.cpu.clone();
        let hooks = lifetime.attach(|progress| {
            if args.slower_than.is_none() {
                let options = EventsOptions {
                    hooks,
                    ring_bytes: Some(RING_BYTES),
                    urgent: true,
                    ..EventsOptions::default()
                };
                let events = Events::start(&kernel, &sites, &options, state.clone(), progress)?;
                return Ok(Hooks::Hits(events.into()));
            }
            let options = TimingOptions {
                hooks,
                stacks: StackOptions {
                    depth: 1,
                    ..StackOptions::default()
                },
                slower_than: args.slower_than,
                urgent: true,
                ..TimingOptions::default()
            };
            let mut timing = Timing::start(&kernel, &sites, &options, progress)?;
            let state = state.clone();
            timing.on_slow_call(move |call| state.slow_call(&call));
            Ok(Hooks::SlowCalls(timing.into()))
        })?;
        Ok(Self {
            hooks,
            state,
            follows_command: args.follows_command(),
        })
    }

    /// Hits count from now on, since there is a trace of them.
    pub fn arm(&self, perf: &Perf, end_run: impl Fn() + Send + 'static) {
        lock(&self.state.0).armed = Some(Armed {
            since_ns: now_ns(),
            own_processes: [std::process::id(), perf.id()],
            perf: perf.control.clone(),
            end_run: Box::new(end_run),
        });
        let attached = match &self.hooks {
            Hooks::Hits(events) => events.attached(),
            Hooks::SlowCalls(timing) => timing.attached(),
        };
        console::say(&format!("attached to {attached}; waiting for the trigger"));
    }

    /// Takes the hits that are still on their way. If none fired, tells what was seen.
    pub fn disarm(&mut self) -> Result<Fired, String> {
        let (accounting, warnings, mut seen) = match &mut self.hooks {
            Hooks::Hits(events) => {
                events.stop();
                (
                    events.accounting(),
                    events.take_warnings(),
                    "no hit matched".into(),
                )
            }
            Hooks::SlowCalls(timing) => {
                timing.stop();
                let calls = counted(timing.accounting().counted, "call");
                let seen = format!("{calls} timed, and none was slow enough");
                (timing.accounting(), timing.take_warnings(), seen)
            }
        };
        warnings.iter().for_each(|warning| console::warn(warning));
        if let unseen @ 1.. = accounting.lost + accounting.missed.unwrap_or(0) {
            seen += &format!("; {} went unseen", counted(unseen, "hit"));
        }
        if self.follows_command {
            seen += "\n  only COMMAND's own tasks can fire it; --all takes in kernel threads too";
        }
        let mut state = lock(&self.state.0);
        state.armed = None;
        state.fired.take().ok_or(seen)
    }
}

impl Shared {
    fn slow_call(&self, call: &SlowCall) {
        if let Some(span) = call.slices.first() {
            self.hit(span.end_ns, call.pid, || {
                let time = nanoseconds(span.end_ns.saturating_sub(span.start_ns));
                format!(
                    "{} took {time} in {} (tid {})",
                    span.name, call.comm, call.tid
                )
            });
        }
    }

    /// Runs on the thread that the hit woke, which leaves only perf's wake-up to wait for.
    fn hit(&self, time_ns: u64, pid: u32, cause: impl FnOnce() -> String) {
        let mut state = lock(&self.0);
        let fires = |it: &mut Armed| time_ns >= it.since_ns && !it.own_processes.contains(&pid);
        if let Some(armed) = state.armed.take_if(fires) {
            let frozen = armed.perf.order("disable");
            state.fired = Some(Fired {
                delay_ns: frozen.then(|| now_ns().saturating_sub(time_ns)),
                cause: cause(),
                time_ns,
            });
            (armed.end_run)();
        }
    }
}

impl Sink<Event> for Shared {
    fn event(&mut self, event: &Event) {
        let is_recorded = |cpus: &CpuList| cpus.contains(event.cpu);
        if !lock(&self.0).cpus.as_ref().is_none_or(is_recorded) {
            return;
        }
        self.hit(event.time_ns, event.pid, || {
            let (name, comm) = (&event.source.name, String::from_utf8_lossy(&event.comm));
            format!("{name} in {comm} (tid {}) on CPU {}", event.tid, event.cpu)
        });
    }

    fn lost(&mut self, _: u64) {}

    fn flush(&mut self) {}
}

impl fmt::Display for Fired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, micros) = (
            self.time_ns / 1_000_000_000,
            self.time_ns / 1000 % 1_000_000,
        );
        write!(f, "triggered at {seconds}.{micros:06}: {}\n  ", self.cause)?;
        match self.delay_ns {
            Some(delay) => write!(f, "recording stopped within {}", nanoseconds(delay)),
            None => write!(f, "recording stopped as COMMAND ended"),
        }
    }
}

fn nanoseconds(time: u64) -> String {
    amount(time as f64, Unit::Nanoseconds)
}

fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! How often each program runs and for how long, and where that time goes. A thread follows the
//! programs as they come and go, and takes their samples.

mod flame;
mod table;
mod watch;

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use kflame_capture::{Capture, Runs};
use kflame_profile::Profile;
use kflame_profile::text::{counted, elapsed};

pub use self::flame::Flame;
use self::watch::Watch;
use crate::TICK;

/// For how long kflame can keep a program loaded after its owner has let go.
const RELEASE_EVERY: Duration = Duration::from_millis(500);

struct State {
    watch: Watch,
    flame: Option<Flame>,
    started: Instant,
    last_read: Instant,
    failure: Option<anyhow::Error>,
}

pub struct Watcher {
    attached: String,
    shown_at: Instant,
    shown_runs: HashMap<u32, Runs>,
    state: Arc<Mutex<State>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Watcher {
    pub fn start(mut flame: Option<Flame>) -> anyhow::Result<Self> {
        let watch = Watch::start()?;
        if let Some(flame) = &mut flame {
            watch
                .programs
                .values()
                .for_each(|it| flame.learn(&it.program));
        }
        let programs = counted(watch.programs.len() as u64, "BPF program");
        let state = Arc::new(Mutex::new(State {
            watch,
            flame,
            started: Instant::now(),
            last_read: Instant::now(),
            failure: None,
        }));
        let (keep_going, stopped) = mpsc::channel();
        let shared = Arc::clone(&state);
        let thread = thread::Builder::new()
            .name("bpf-watch".into())
            .spawn(move || {
                while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    let mut state = lock(&shared);
                    state.failure = state.step(false).err().or(state.failure.take());
                }
            })?;
        Ok(Self {
            attached: format!("the statistics of {programs}, and of any that come"),
            shown_at: Instant::now(),
            shown_runs: HashMap::new(),
            state,
            thread: Some((keep_going, thread)),
        })
    }

    /// The table of what has run since this was last called, and how many rows it has.
    pub fn recent_table(&mut self) -> (String, usize) {
        let mut state = lock(&self.state);
        state.failure = state.step(true).err().or(state.failure.take());
        let time = std::mem::replace(&mut self.shown_at, Instant::now()).elapsed();
        let (programs, mut rows) = (&state.watch.programs, Vec::new());
        for (&id, it) in programs {
            let runs = it
                .runs
                .since(self.shown_runs.insert(id, it.runs).unwrap_or_default());
            rows.extend((it.is_loaded || runs.count > 0).then_some((&it.program, runs)));
        }
        self.shown_runs.retain(|id, _| programs.contains_key(id));
        let count = rows.len();
        (table::text(rows, time), count)
    }

    /// That of the whole run.
    pub fn table(&self, as_json: bool) -> String {
        let state = lock(&self.state);
        let rows = state
            .watch
            .programs
            .values()
            .map(|it| (&it.program, it.runs));
        let time = state.last_read - state.started;
        match as_json {
            true => table::json(rows.collect(), time),
            false => table::text(rows.filter(|it| it.1 != Default::default()).collect(), time),
        }
    }

    pub fn remarks(&self) -> Vec<String> {
        let state = lock(&self.state);
        let programs = &state.watch.programs;
        let ran = programs.values().filter(|it| it.runs.count > 0).count();
        let all = counted(programs.len() as u64, "program");
        let mut lines = vec![format!(
            "{ran} of {all} ran in {}",
            elapsed(state.last_read - state.started)
        )];
        let failure = state.failure.iter();
        lines.extend(failure.map(|it| format!("warning: some runs may be missing: {it:#}")));
        let of_samples = state.flame.iter().flat_map(|it| it.sampler.warnings());
        lines.extend(of_samples.map(|it| format!("warning: {it}")));
        lines
    }
}

impl Capture for Watcher {
    fn attached(&self) -> String {
        self.attached.clone()
    }

    fn collect(&mut self, profile: &mut Profile) {
        lock(&self.state)
            .flame
            .iter_mut()
            .for_each(|it| it.add_to(profile));
    }

    fn stop(&mut self) {
        let Some((keep_going, thread)) = self.thread.take() else {
            return;
        };
        drop(keep_going);
        thread
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it));
        let mut state = lock(&self.state);
        state.flame.iter_mut().for_each(|it| it.sampler.stop());
        let ended = state.step(false).and(state.watch.stop());
        state.last_read = Instant::now();
        state.failure = ended.err().or(state.failure.take());
    }

    fn losses(&self) -> Vec<String> {
        let state = lock(&self.state);
        let lost = state.flame.as_ref().map_or(0, |it| it.sampler.lost());
        let samples = counted(lost, "sample");
        let warning = format!("the result lacks {samples} that found the ring full\n  lower -F");
        Vec::from_iter((lost > 0).then_some(warning))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop();
    }
}

impl State {
    /// Samples are taken before new programs are looked for, so that none is of a later one.
    fn step(&mut self, must_read: bool) -> anyhow::Result<()> {
        let is_read =
            must_read || !self.watch.holds_programs || self.last_read.elapsed() >= RELEASE_EVERY;
        if is_read {
            self.last_read = Instant::now();
            self.watch.read()?;
        }
        let chains = self.flame.as_mut().map(|it| it.sampler.drain());
        let new = self.watch.discover()?;
        let programs = &self.watch.programs;
        if let Some((flame, chains)) = self.flame.as_mut().zip(chains) {
            new.iter().for_each(|id| flame.learn(&programs[id].program));
            flame.count(chains);
            if is_read {
                flame.keep_only(|id| programs.get(&id).is_some_and(|it| it.is_loaded));
            }
        }
        Ok(())
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

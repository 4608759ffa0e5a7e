//! The thread that follows programs, takes their samples and redraws the table.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use kflame_profile::Profile;
use kflame_profile::text::{counted, elapsed};

use super::super::TICK;
use super::flame::Flame;
use super::screen::Screen;
use super::table;
use super::watch::Watch;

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
    pub attached: String,
    state: Arc<Mutex<State>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Watcher {
    pub fn start(mut flame: Option<Flame>, mut screen: Option<Screen>) -> anyhow::Result<Self> {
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
                    let due = screen.as_mut().filter(|it| it.is_due());
                    state.failure = state.step(due.is_some()).err().or(state.failure.take());
                    if let Some(screen) = due {
                        screen.draw(&state.watch, state.started.elapsed());
                    }
                }
            })?;
        Ok(Self {
            attached: format!("the statistics of {programs}, and of any that come"),
            state,
            thread: Some((keep_going, thread)),
        })
    }

    pub fn stop(&mut self) {
        let Some((keep_going, thread)) = self.thread.take() else {
            return;
        };
        drop(keep_going);
        thread
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it));
        let mut state = lock(&self.state);
        state.flame.iter_mut().for_each(Flame::stop);
        let ended = state.step(false).and(state.watch.stop());
        state.last_read = Instant::now();
        state.failure = ended.err().or(state.failure.take());
    }

    pub fn add_samples_to(&self, profile: &mut Profile) {
        lock(&self.state)
            .flame
            .iter_mut()
            .for_each(|it| it.add_to(profile));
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
        let of_samples = state.flame.iter().flat_map(Flame::warnings);
        lines.extend(of_samples.map(|it| format!("warning: {it}")));
        lines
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
        let chains = self.flame.as_mut().map(Flame::drain);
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

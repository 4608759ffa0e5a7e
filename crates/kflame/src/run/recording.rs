//! The run loop of every command that makes a profile.

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use kflame_analysis::Findings;
use kflame_capture::{Capture, Progress};
use kflame_kernel::{Driver, Kernel};
use kflame_objects::inlines::{Expander, Innermost};
use kflame_profile::Profile;

use super::memory::MemoryBound;
use super::views::{Views, opens_terminal};
use super::{Extras, Lifetime, report};
use crate::args::{OutputArgs, RunArgs};
use crate::inlines::{self, Wish};
use crate::output::{Outputs, metric_index};
use crate::{console, exit, lock};

/// Tables grow between redraws too, however seldom those are.
const CHECK_MEMORY_EVERY: Duration = Duration::from_millis(250);

/// A run whose outputs and COMMAND have been checked, and that has attached nothing yet.
pub struct Recording {
    lifetime: Lifetime,
    redrawer: Redrawer,
    has_table: bool,
    has_hits: bool,
    inlines: Wish,
    max_memory: Option<u64>,
}

struct Redrawer {
    profile: Profile,
    /// After `add_inlines`, the source may fill this other profile, and the one above is derived from it.
    raw: Option<(Profile, Expander)>,
    outputs: Outputs,
    views: Views,
    interval: Duration,
}

impl Recording {
    /// Must be called before any thread starts. `profile` is empty, with its metrics, its title, and
    /// its default metric and orientation.
    pub fn prepare(
        mut profile: Profile,
        output: &OutputArgs,
        run: &RunArgs,
        pid: Option<u32>,
        extras: Extras,
    ) -> anyhow::Result<Self> {
        if output.metric.is_some() {
            profile.shown_metric = metric_index(profile.metrics(), output.metric.as_deref())?;
        }
        output.orient(&mut profile);
        let wants_terminal = !extras.only_text && opens_terminal(output, run.has_command());
        let mut outputs = Outputs::check(output, extras, wants_terminal)?;
        let lifetime = Lifetime::prepare(run, pid)?;
        Ok(Self {
            inlines: Wish::new(output, outputs.hold_folded_text()),
            max_memory: MemoryBound::bytes_for(output, run),
            redrawer: Redrawer {
                profile,
                raw: None,
                views: Views::prepare(wants_terminal, output, outputs.keep_history())?,
                outputs,
                interval: output.interval,
            },
            lifetime,
            has_table: extras.table,
            has_hits: !extras.without_hits,
        })
    }

    /// What ends the run from another thread, as if `-d` had run out.
    pub fn ender(&self) -> impl Fn() + Send + use<> {
        self.lifetime.ender()
    }

    /// False if all that comes out is a table.
    pub fn shows_stacks(&self) -> bool {
        self.redrawer.outputs.hold_profile() || self.redrawer.views.draw_stacks()
    }

    /// Gives the driver's code its own colour.
    pub fn mark_driver(&mut self, driver: &Driver) {
        let functions = driver.functions.iter();
        let names = functions.map(|it| it.module.clone().unwrap_or_else(|| it.name.clone()));
        let profile = &mut self.redrawer.profile;
        profile.driver.extend(names);
        if driver.is_guessed {
            profile.title += &format!(" (which functions are {}'s is a guess)", driver.name);
        }
    }

    /// Gives frames their inlined functions and lines, if there are debug files to use, and their
    /// sites, if the profile may be saved. For either it turns on the source's `offsets`, which are
    /// shown only if they were on already. Drivers must have been marked.
    pub fn add_inlines(
        &mut self,
        kernel: &Kernel,
        innermost: Innermost,
        offsets: &mut bool,
    ) -> anyhow::Result<()> {
        if !self.shows_stacks() {
            return Ok(());
        }
        let mut expander = self.inlines.for_running(kernel, innermost, *offsets)?;
        if self.redrawer.outputs.hold_pprof() || self.redrawer.views.draw_stacks() {
            let plain = || inlines::without_files(kernel, innermost, *offsets);
            expander.get_or_insert_with(plain).keep_sites();
        }
        if let Some(expander) = expander {
            self.redrawer.raw = Some((self.redrawer.profile.clone(), expander));
            *offsets = true;
        }
        Ok(())
    }

    /// Attaches, counts until the run ends, writes the profile and detaches. `findings` gives the
    /// rest of the result, and `similar` what else to try if there was no hit.
    pub fn record<S: Capture>(
        self,
        attach: impl FnOnce(&mut dyn Progress) -> anyhow::Result<S>,
        findings: impl FnOnce(&mut S, &Profile) -> Findings,
        similar: impl FnOnce() -> Vec<String>,
    ) -> anyhow::Result<ExitCode> {
        let Self {
            lifetime,
            mut redrawer,
            has_table,
            has_hits,
            max_memory,
            ..
        } = self;
        let source = lifetime.attach(attach)?;
        console::say(&format!("attached to {}", source.attached()));
        let (keep_redrawing, requests) = mpsc::sync_channel(1);
        let keep_redrawing = Arc::new(keep_redrawing);
        let asker = Arc::downgrade(&keep_redrawing);
        redrawer
            .views
            .refresh_by(move || _ = asker.upgrade().map(|it| it.try_send(())));
        redrawer.views.open(&redrawer.profile, true, &lifetime)?;
        let (bound, end) = (max_memory.and_then(MemoryBound::start), lifetime.ender());
        let mut running = lifetime.start(redrawer.outputs.use_stdout())?;
        let (started, has_command) = (running.started(), running.has_command());

        // A panic in the redrawer is passed on when it is joined; the source must be stopped first.
        let source = Mutex::new(source);
        let mut overgrown = None;
        let duration = thread::scope(|scope| {
            // A status line would overwrite what COMMAND prints.
            scope.spawn(|| {
                let show_status = has_hits && !has_command;
                overgrown = redrawer.run(&source, started, show_status, requests, bound);
                overgrown.is_some().then(end);
            });
            running.wait();
            drop(keep_redrawing);
            let mut source = lock(&source);
            let duration = started.elapsed();
            source.stop();
            running.ask_command_to_end();
            duration
        });
        console::clear_status();

        let is_unsaved = redrawer.views.close_terminal() && !has_table;
        redrawer.collect(&source);
        let Redrawer {
            mut profile,
            mut outputs,
            views,
            ..
        } = redrawer;
        profile.duration = duration;
        let findings = findings(&mut lock(&source), &profile);
        views.end(&profile);
        let autosave = (is_unsaved && profile.stack_count() > 0).then(|| outputs.add_autosave());
        let all_written = outputs.finish(&profile, &findings);
        let code = running.finish();
        if has_hits {
            report::closing(
                &profile.accounting,
                duration,
                Some(profile.stack_count()),
                similar,
                &lock(&source).losses(),
            );
        }
        findings.lines.iter().for_each(|line| console::say(line));
        if let Some(path) = autosave.flatten().filter(|path| path.exists()) {
            console::say(&format!(
                "saved; `kflame view {}` opens it again",
                path.display()
            ));
        }

        if let Some(reason) = &overgrown {
            console::error(&anyhow::anyhow!("{reason}"));
        }

        report::detach(source);
        Ok(if all_written && overgrown.is_none() {
            code
        } else {
            exit::Kind::Failure.code(has_command)
        })
    }
}

impl Redrawer {
    fn collect(&mut self, source: &Mutex<impl Capture>) {
        let mut source = lock(source);
        source.collect(self.raw.as_mut().map_or(&mut self.profile, |it| &mut it.0));
        let warnings = source.take_warnings();
        drop(source);
        warnings.iter().for_each(|it| console::warn(it));
        if let Some((raw, expander)) = &mut self.raw {
            inlines::update(expander, raw, &mut self.profile);
        }
    }

    /// Redraws every interval, and the views also on request, until the sender of `requests` is
    /// dropped or the bound is reached, which it then describes. The source is not locked while
    /// files are written, so a slow disk cannot keep it from being stopped.
    fn run(
        &mut self,
        source: &Mutex<impl Capture>,
        started: Instant,
        show_status: bool,
        requests: Receiver<()>,
        bound: Option<MemoryBound>,
    ) -> Option<String> {
        let mut status = report::Status::default();
        let mut redrawn = Instant::now();
        loop {
            let left = self.interval.saturating_sub(redrawn.elapsed());
            let woken = requests.recv_timeout(left.min(CHECK_MEMORY_EVERY));
            if woken == Err(RecvTimeoutError::Disconnected) {
                return None;
            }
            if let Some(reason) = bound.as_ref().and_then(MemoryBound::check) {
                return Some(reason);
            }
            let is_due = redrawn.elapsed() >= self.interval;
            if woken.is_err() && !is_due {
                continue;
            }
            self.collect(source);
            self.profile.duration = started.elapsed();
            self.views.publish(&self.profile);
            if !is_due {
                continue;
            }
            self.outputs.redraw(&self.profile);
            if show_status {
                console::status(&status.next(&self.profile));
            }
            redrawn = Instant::now();
        }
    }
}

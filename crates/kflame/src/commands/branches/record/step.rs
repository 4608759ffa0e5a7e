//! Recording by single steps, which needs neither perf nor hardware.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anyhow::Context;
use kflame_branch::step;
use kflame_profile::text::{counted, grouped};

use super::Args;
use super::contents::report_written;
use super::source::Source;
use crate::console;
use crate::output::Staged;
use crate::run::Lifetime;

pub fn record(args: &Args, mut lifetime: Lifetime, staged: Staged) -> anyhow::Result<ExitCode> {
    let program = lifetime.take_program().context("no COMMAND to step")?;
    let cannot_write = || format!("cannot write `{}`", args.output.display());
    let file = File::create_new(staged.recording()).with_context(cannot_write)?;
    let (stop, end) = (&AtomicBool::new(false), lifetime.ender());
    console::say(
        "recording COMMAND by step, user space only; it will run thousands of times slower",
    );
    let mut running = lifetime.start(false)?;
    let stepped = thread::scope(|scope| {
        let step = || step::record(program.command(), &file, stop);
        let stepper = scope.spawn(move || {
            let stepped = panic::catch_unwind(AssertUnwindSafe(step));
            let was_stopped = stop.load(SeqCst);
            end();
            stepped.map(|stepped| (stepped, was_stopped))
        });
        running.wait();
        stop.store(true, SeqCst);
        stepper.join().flatten()
    });
    let (stepped, was_stopped) = stepped.unwrap_or_else(|it| panic::resume_unwind(it));
    let stepped = stepped.map_err(|error| match error {
        step::Error::Spawn(error) => program.cannot_run(&error),
        error => error.into(),
    })?;
    stepped.warnings.iter().for_each(|it| console::warn(it));
    file.sync_data().with_context(cannot_write)?;
    staged.publish()?;
    let amount = format!(
        "{} branches ({} in {})",
        grouped(stepped.branches),
        counted(stepped.instructions, "instruction"),
        counted(stepped.tasks, "task")
    );
    report_written(&args.output, &amount, Source::Step);
    if was_stopped && !running.was_signalled() {
        return Ok(ExitCode::SUCCESS);
    }
    let by_signal = || 128 + stepped.status.signal().unwrap_or_default();
    Ok((stepped.status.code().unwrap_or_else(by_signal) as u8).into())
}

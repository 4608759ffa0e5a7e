//! Recording by single steps, which needs neither perf nor hardware.

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anyhow::Context;
use kflame_branch::record::{Contents, Source, report_written};
use kflame_branch::step;
use kflame_profile::text::{counted, grouped};

use super::Args;
use crate::console;
use crate::output::Staged;
use crate::run::{Descendants, Lifetime};

pub fn record(args: &Args, mut lifetime: Lifetime, staged: Staged) -> anyhow::Result<ExitCode> {
    let program = lifetime.take_program().context("no COMMAND to step")?;
    let cannot_write = || format!("cannot write `{}`", args.output.display());
    let file = File::create_new(staged.recording()).with_context(cannot_write)?;
    let (stop, end) = (&AtomicBool::new(false), lifetime.ender());
    console::say(
        "recording COMMAND by step, user space only; it will run thousands of times slower",
    );
    let mut running = lifetime.start(false)?;
    let mut descendants = Descendants::not_yet_adopting();
    let followed = thread::scope(|scope| {
        let step = || step::follow(program.command(), &file, stop);
        let stepper = scope.spawn(move || {
            let followed = panic::catch_unwind(AssertUnwindSafe(step));
            let was_stopped = stop.load(SeqCst);
            end();
            followed.map(|followed| (followed, was_stopped))
        });
        running.wait();
        stop.store(true, SeqCst);
        stepper.join().flatten()
    });
    let (followed, was_stopped) = followed.unwrap_or_else(|it| panic::resume_unwind(it));
    let followed = followed.map_err(|error| match error {
        step::Error::Spawn(error) => program.cannot_run(&error),
        error => error.into(),
    })?;
    let stepped = &followed.stepped;
    stepped.warnings.iter().for_each(|it| console::warn(it));
    descendants.adopt(&followed.unfinished);
    running.adopt(&followed.child, followed.reaped, descendants);
    if !was_stopped && followed.failure.is_none() {
        // A command that could not be stepped to its end is still running.
        running.wait();
    }
    running.ask_command_to_end();
    let code = running.finish();

    let holds_trace = || Contents::read(&staged.recording()).is_ok_and(|it| !it.is_empty());
    let failure = match followed.failure {
        Some(error) if !holds_trace() => return Err(error.into()),
        Some(error) => Err(error.into()),
        None => file.sync_data().with_context(cannot_write),
    };
    staged.publish()?;
    failure.with_context(|| {
        format!(
            "`{}` holds only the start of the trace",
            args.output.display()
        )
    })?;
    let amount = format!(
        "{} branches ({} in {})",
        grouped(stepped.branches),
        counted(stepped.instructions, "instruction"),
        counted(stepped.tasks, "task")
    );
    report_written(&args.output, &amount, Source::Step);
    Ok(code)
}

//! `kflame branches record`: a branch trace, from the hardware through perf or by single steps.

mod args;
mod step;
mod trigger;

use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use kflame_branch::record::{self, Contents, Hardware, Perf, Plan, Source};
use kflame_kernel::{Capabilities, Kernel};
use kflame_profile::text::elapsed;

pub use self::args::Args;
use self::trigger::Trigger;
use crate::console;
use crate::output::Staged;
use crate::run::{Lifetime, Program};

/// perf sees COMMAND end before its memory is freed, and so before kflame does.
const LONGEST_EXIT: Duration = Duration::from_secs(1);

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let hooks = args.hook_options()?;
    let (request, perf) = (args.request(), Program::find("perf".as_ref(), &[]).ok());
    let hardware = Hardware::detect(perf.as_ref().map(Program::path), perf_is_privileged());
    let source = record::choose(&request, &hardware)?;
    let lifetime = Lifetime::prepare(&args.run, None)?;
    let staged = Staged::prepare(&args.output)?;
    let Some(perf) = hardware.perf.as_deref().filter(|_| source != Source::Step) else {
        return step::record(args, lifetime, staged);
    };
    let plan = Plan::new(&request, source, &hardware)?;
    let trigger = (!args.snapshot_on.is_empty())
        .then(|| Trigger::attach(args, hooks, &lifetime))
        .transpose()?;
    record_with_perf(args, perf, &plan, trigger, lifetime, staged)
}

/// perf inherits ambient capabilities, but never those of kflame's file.
fn perf_is_privileged() -> bool {
    Kernel::open().is_ok_and(|kernel| {
        let environment = kernel.environment();
        environment.root || environment.ambient.has(Capabilities::PERFMON)
    })
}

fn record_with_perf(
    args: &Args,
    program: &Path,
    plan: &Plan,
    mut trigger: Option<Trigger>,
    lifetime: Lifetime,
    staged: Staged,
) -> anyhow::Result<ExitCode> {
    let (end_for_perf, end_for_trigger) = (lifetime.ender(), lifetime.ender());
    let (recording, follows) = (staged.recording(), args.follows_command());
    // perf also ends when the tasks that it follows do. The run must then get COMMAND's status.
    let (tell_time, perf_end_time) = mpsc::channel();
    let perf_ended = move || {
        let _ = tell_time.send(Instant::now());
        if !follows || !record::is_finished(&recording) {
            end_for_perf();
        }
    };
    let (mut running, perf) = lifetime.start_after(|command| {
        let perf = Program::find(program.as_os_str(), &[])?.command();
        let options = plan.options(command.filter(|_| follows));
        let perf = Perf::start(perf, &options, &staged.recording(), perf_ended)?;
        console::say(&format!("recording {}", plan.description));
        if let Some(trigger) = &trigger {
            trigger.arm(&perf, end_for_trigger);
        }
        Ok(perf)
    })?;
    running.spare(perf.id());
    running.wait();
    let length = elapsed(running.started().elapsed());
    if let Ok(time) = perf_end_time.try_recv()
        && time.elapsed() > LONGEST_EXIT
    {
        let early = elapsed(time.elapsed());
        console::warn(&format!(
            "perf ended {early} before the run did, so the recording lacks that time"
        ));
    }
    let fired = trigger.as_mut().map(Trigger::disarm).transpose();
    perf.control.order("stop");
    running.ask_command_to_end();
    let code = running.finish();
    console::status(&["perf is finishing the recording".into()]);
    let said = perf.finish();
    console::clear_status();

    let output = args.output.display();
    let contents = Contents::read(&staged.recording())
        .map_err(|error| anyhow!("perf left no recording: {error}{said}"))?;
    let fired = fired.map_err(|seen| {
        anyhow!(
            "the trigger never fired in {length}, so `{output}` was not written\n  {seen}{said}"
        )
    })?;
    if let Some(fired) = fired {
        console::say(&fired.to_string());
    }
    if !said.is_empty() {
        console::warn(&format!("perf reported trouble{said}"));
    }
    if let Some(damage) = contents.damage.filter(|_| contents.is_empty()) {
        bail!("{damage}\n  it held nothing, so `{output}` was not written");
    }
    staged.publish()?;
    contents.report(&args.output, plan.source);
    match contents.damage {
        Some(damage) => Err(anyhow!(damage)),
        None => Ok(code),
    }
}

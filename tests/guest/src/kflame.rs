//! Running the binary that `$KFLAME` names. Arguments are split at spaces outside single quotes,
//! and meet no shell.

use crate::kernel;
use crate::process::{Finished, Process};
use crate::report::{FOLDED, Report, SUMMARY};
use crate::stacks::Stacks;

pub fn binary() -> String {
    std::env::var("KFLAME").expect("KFLAME names the kflame binary")
}

fn words(args: &str) -> impl Iterator<Item = &str> {
    args.split('\'').enumerate().flat_map(|(index, part)| {
        if index % 2 == 1 {
            vec![part]
        } else {
            part.split_whitespace().collect()
        }
    })
}

/// Starts `kflame ARGS` for each, side by side, and waits until all have attached.
#[track_caller]
pub fn attach_all(each: impl IntoIterator<Item = String>) -> Vec<Process> {
    let start = |args: String| spawn(&[], &args, &[]);
    let mut processes: Vec<Process> = each.into_iter().map(start).collect();
    for process in &mut processes {
        process.wait_for_line("stderr", "attached");
    }
    processes
}

#[track_caller]
pub fn attach(args: &str) -> Process {
    attach_all([args.to_owned()]).remove(0)
}

fn spawn(wrapper: &[&str], args: &str, command: &[&str]) -> Process {
    let binary = binary();
    let mut argv = wrapper.to_vec();
    argv.push(&binary);
    argv.extend(words(args));
    if !command.is_empty() {
        argv.push("--");
        argv.extend(command);
    }
    Process::spawn(&argv)
}

/// Runs `kflame ARGS` to its end.
#[track_caller]
pub fn run(args: &str) -> Finished {
    run_under(&[], args, &[])
}

/// Runs `WRAPPER kflame ARGS -- COMMAND` to its end. Either list may be empty.
#[track_caller]
pub fn run_under(wrapper: &[&str], args: &str, command: &[&str]) -> Finished {
    spawn(wrapper, args, command).wait()
}

/// Runs `kflame ARGS -- sh -c SCRIPT` to its end.
#[track_caller]
pub fn run_script(args: &str, script: &str) -> Finished {
    run_under(&[], args, &["sh", "-c", script])
}

/// As [`run_script`], in the folder of the test driver's file, so that kflame finds its lines.
#[track_caller]
pub fn run_with_lines(args: &str, script: &str) -> Finished {
    // Searching thousands of installed modules is slow in a guest.
    let setting = r#"mount -t tmpfs none /lib/modules && cd "$KFLAME_TEST_MODULES" && exec "$@""#;
    let wrapper = ["unshare", "--mount", "sh", "-c", setting, "sh"];
    run_under(&wrapper, args, &["sh", "-c", script])
}

/// `ARGS`, with the outputs that a [`Report`] reads.
pub fn with_outputs(args: &str) -> String {
    format!("{args} -o {FOLDED} --summary {SUMMARY}")
}

pub fn callers(args: &str) -> String {
    with_outputs(&format!("callers {args}"))
}

/// Runs `kflame ARGS -- sh -c SCRIPT`, which must succeed.
#[track_caller]
pub fn report(args: &str, script: &str) -> Report {
    Report::read(run_script(&with_outputs(args), script))
}

/// The [`report`] of `callers ARGS`.
#[track_caller]
pub fn profile(args: &str, script: &str) -> Report {
    report(&format!("callers {args}"), script)
}

/// A `kflame callers` that has attached, and runs until it is stopped.
pub struct Watcher {
    pub process: Process,
}

impl Watcher {
    #[track_caller]
    pub fn start(args: &str) -> Self {
        Self::start_all([args]).remove(0)
    }

    /// Starts several side by side, which is quicker than one after another.
    #[track_caller]
    pub fn start_all(each: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Self> {
        attach_all(each.into_iter().map(|args| callers(args.as_ref())))
            .into_iter()
            .map(|process| Self { process })
            .collect()
    }

    #[track_caller]
    pub fn for_each_backend(args: &str) -> Vec<Self> {
        Self::start_all(
            kernel::backends()
                .iter()
                .map(|it| format!("{args} --backend {it}")),
        )
    }

    #[track_caller]
    pub fn for_each_transport(args: &str) -> Vec<Self> {
        Self::start_all(kernel::TRANSPORTS.map(|it| format!("{args} --transport {it}")))
    }

    /// Does `work` while none of them can read its ring.
    pub fn while_paused<T>(watchers: &mut [Self], work: impl FnOnce() -> T) -> T {
        watchers.iter_mut().for_each(|it| it.process.pause());
        let result = work();
        watchers.iter().for_each(|it| it.process.resume());
        result
    }

    /// Waits until the live output file holds `total` hits.
    #[track_caller]
    pub fn wait_for_total(&mut self, total: u64) {
        self.process
            .wait_until(&format!("{FOLDED} holds {total} hits"), |process| {
                process
                    .read(FOLDED)
                    .is_some_and(|text| Stacks::parse(&text).total() == total)
            });
    }

    /// Stops it as Ctrl-C does.
    #[track_caller]
    pub fn stop(self) -> Report {
        Report::read(self.process.stop_by(libc::SIGINT))
    }

    pub fn stop_all(watchers: Vec<Self>) -> Vec<Report> {
        for watcher in &watchers {
            watcher.process.signal(libc::SIGINT);
        }
        watchers
            .into_iter()
            .map(|it| Report::read(it.process.wait()))
            .collect()
    }
}

//! Running the binary that `$KFLAME` names. Arguments are split at spaces outside single quotes,
//! and meet no shell.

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

/// `callers ARGS`, with the outputs that a [`Report`] reads.
pub fn callers(args: &str) -> String {
    format!("callers {args} -o {FOLDED} --summary {SUMMARY}")
}

/// Runs `kflame callers ARGS -- sh -c SCRIPT`, which must succeed.
#[track_caller]
pub fn profile(args: &str, script: &str) -> Report {
    let run = run_under(&[], &callers(args), &["sh", "-c", script]);
    run.assert_exit(0);
    Report::read(run)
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
        self.stop_by(libc::SIGINT)
    }

    #[track_caller]
    pub fn stop_by(self, signal: i32) -> Report {
        self.process.signal(signal);
        self.report()
    }

    pub fn stop_all(watchers: Vec<Self>) -> Vec<Report> {
        for watcher in &watchers {
            watcher.process.signal(libc::SIGINT);
        }
        watchers.into_iter().map(Self::report).collect()
    }

    #[track_caller]
    fn report(self) -> Report {
        let run = self.process.wait();
        run.assert_exit(0);
        Report::read(run)
    }
}

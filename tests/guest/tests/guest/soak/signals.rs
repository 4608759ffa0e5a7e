//! SIGSTOP and SIGKILL, at random moments that the seed fixes.

use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kflame_guest_tests::kflame;
use kflame_guest_tests::process::Process;
use kflame_guest_tests::report::{FOLDED, Report, SUMMARY, Summary};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{bpf, guest_only};

use super::hammer;
use super::trial::Trial;

/// Each starts the verifier afresh, so they must end for the load to finish.
const STOPS_WHILE_LOADING: u32 = 15;

const VICTIMS: [&str; 6] = [
    "callers kft_leaf",
    "cost kft_chain_* --counters page-faults",
    "callers kft_leaf --backend kprobe --transport rows",
    "sample",
    "callers kft_* tp:sched_switch --user",
    "driver kflame_test --every 100",
];

fn start(args: &str) -> Process {
    let binary = kflame::binary();
    let outputs = ["--interval", "50ms", "-o", FOLDED, "--summary", SUMMARY];
    let words: Vec<&str> = args.split(' ').collect();
    Process::spawn(&[&[binary.as_str()], &words[..], &outputs].concat())
}

fn has_attached(kflame: &Process) -> bool {
    let said = kflame.read("stderr").unwrap_or_default();
    said.lines().any(|line| line.starts_with("attached"))
}

#[test]
fn sigstop_at_any_moment() {
    guest_only!();
    let trial = Trial::begin(30);
    let mut random = trial.random.clone();
    let mut interrupt = |kflame: &Process, longest_ms| {
        for signal in [libc::SIGSTOP, libc::SIGCONT] {
            kflame.signal(signal);
            sleep(Duration::from_millis(random.u64(..longest_ms)));
        }
    };
    // With one backend, a load that fails cannot be made up for by another.
    let (maps, mut stops_left) = (bpf::map_ids(), STOPS_WHILE_LOADING);
    let mut process = start("callers kft_leaf --backend kprobe");
    process.wait_until("it has attached", |process| {
        if stops_left > 0 {
            interrupt(process, 20);
            stops_left -= u32::from(!bpf::map_ids().is_subset(&maps));
        }
        has_attached(process)
    });
    let blows = hammer::during(&trial.driver, || {
        trial.repeat(&[&process], |_| interrupt(&process, 300));
    });
    // And while it writes its results and detaches.
    process.signal(libc::SIGINT);
    (0..10).for_each(|_| interrupt(&process, 20));
    let report = Report::read(process.wait());
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    trial.end();
}

#[test]
fn sigkill_at_any_moment() {
    guest_only!();
    let mut trial = Trial::begin(60);
    trial.fewest_rounds = 3;
    let mut random = trial.random.clone();
    let mut start_up = Duration::ZERO;
    hammer::during(&trial.driver, || {
        trial.repeat(&[], |round| {
            let started = Instant::now();
            let (args, calls_before) = (random.choice(VICTIMS).unwrap(), trial.leaf_calls());
            let mut victim = start(args);
            // By turns: while it runs, while it starts, and while it ends.
            if round % 3 == 1 {
                sleep(start_up.mul_f64(random.f64()));
            } else {
                victim.wait_until("it has attached", has_attached);
                start_up = started.elapsed();
                // Or there might never be a file to check.
                victim.wait_until("it has drawn", |it| it.path(SUMMARY).exists());
                sleep(Duration::from_millis(random.u64(..400)));
            }
            if round % 3 == 2 {
                victim.signal(libc::SIGINT);
                sleep(Duration::from_millis(random.u64(..200)));
            }
            let run = victim.stop_by(libc::SIGKILL);
            let killed = run.status.signal() == Some(libc::SIGKILL);
            assert!(killed || run.status.success(), "{run}");
            if run.path(FOLDED).exists() {
                Stacks::parse(&run.file(FOLDED));
            }
            if run.path(SUMMARY).exists() {
                let summary: Summary = run.json(SUMMARY);
                assert_eq!(summary.audit_mismatches, 0, "{run}");
                if args.starts_with("callers kft_leaf") {
                    assert!(summary.hits <= trial.leaf_calls() - calls_before, "{run}");
                }
            }
            trial.assert_nothing_attached();
        });
    });
    trial.end();
}

//! `--through-work` draws deferred work under the task that queued it, and `--wakers` who ended a sleep.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::stacks::{Stacks, symbol};
use kflame_guest_tests::timing::measure;
use kflame_guest_tests::{guest_only, kernel};

const QUEUED: &str = ";[workqueue];";

#[test]
fn both_halves_of_the_stack_equal_ftraces() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::for_each_backend("kft_leaf --through-work");
    let in_worker = driver.truth(|| driver.run("work 100"));
    let reports = Watcher::stop_all(watchers);
    let queueing = Ftrace::functions(&["__queue_work"]);
    driver.run("work 1");
    let queueing = queueing.stop().through("kft_write");

    let (queuer, _) = queueing.iter().next().unwrap();
    let (worker, _) = in_worker.iter().next().unwrap();
    let task = kernel::read("/proc/thread-self/comm");
    let expected = [(format!("{};{queuer}{QUEUED}{worker}", task.trim()), 100)];
    for report in reports {
        report.assert_stacks(&expected.clone().into_iter().collect());
    }
}

#[test]
fn a_tpm_command_is_shown_under_the_write_that_asked_for_it() {
    guest_only!(Tpm);
    let args = "tpm_transmit --through-work --only-command";
    let report = kflame::profile(args, "tpm2_pcrread sha256:0");
    assert!(report.stacks.total() > 0, "{report}");
    for (stack, _) in report.stacks.iter() {
        let (queuer, worker) = stack.split_once(QUEUED).unwrap_or_default();
        assert!(queuer.starts_with("tpm2_pcrread;"), "{report}");
        assert!(queuer.contains(";vfs_write;tpm_common_write;"), "{report}");
        assert!(worker.contains(";tpm_dev_async_work;"), "{report}");
    }
}

#[test]
fn work_whose_queuer_found_no_room_stays_in_scope_and_is_reported() {
    guest_only!();
    let driver = Driver::load();
    let pid = std::process::id();
    let mut watcher = Watcher::start(&format!(
        "kft_leaf --through-work --pid {pid} --ring-size 4K"
    ));
    watcher.process.pause();
    // These stacks fill the ring.
    driver.run("spread 200 200");
    driver.run("work 100");
    watcher.process.resume();
    let report = watcher.stop();
    assert_eq!(report.summary.hits, 300, "{report}");
    report
        .run
        .assert_says(&["no room to record who queued work"]);
}

/// The marks, the values and the driver's frames, less those that every command passes.
fn outline(stacks: &Stacks) -> Stacks {
    let is_telling = |it: &&str| {
        (it.starts_with(['[', '$']) || it.starts_with("kft_run") || it.starts_with("kft_in_"))
            && *it != "[stack cut]"
    };
    stacks.map(|stack| Vec::from_iter(stack.split(';').filter(is_telling).map(symbol)).join(" "))
}

#[test]
fn every_kind_of_deferred_work_hangs_under_whoever_armed_it() {
    guest_only!();
    let _driver = Driver::load();
    let commands = [
        "delayed 5",
        "timer 4",
        "periodic 2 3",
        "relay 3",
        "tasklet 2",
    ];
    // The busy loop is a bystander, for the timers to interrupt.
    let _bystander = kflame_guest_tests::process::Process::spawn(&["awk", "BEGIN { while (1); }"]);
    let report = kflame::profile(
        "kft_leaf --only-command --by $queuer",
        &commands.map(driver::script).join("; "),
    );
    let mut expected = vec![
        ("kft_run_delayed [workqueue] kft_in_delayed", 5),
        ("kft_run_timer [timer] kft_in_timer", 4),
        ("kft_run_periodic [hrtimer] kft_in_periodic", 6),
        (
            "kft_run_relay [workqueue] kft_in_relay [workqueue] kft_in_delayed",
            3,
        ),
        ("kft_run_tasklet [tasklet] kft_in_tasklet", 2),
    ];
    let mut found = outline(&report.stacks);
    if kernel::find_symbol("__traceiter_tasklet_entry").is_none() {
        report.run.assert_says(&["tasklets are not followed"]);
        found = found.filter(|it| !it.contains("tasklet"));
        expected.pop();
    }
    let expected = expected
        .into_iter()
        .map(|(stack, count)| (format!("$queuer=sh {stack}"), count));
    report.assert_same(&found, &expected.collect());
}

#[test]
fn a_sleep_goes_on_with_the_stack_that_ended_it() {
    guest_only!();
    let driver = Driver::load();
    let args = "cost kft_run_timer kft_run_delayed --wakers --metric sleep";
    let timed = measure(args, || driver.run_all(&["timer 20", "delayed 20"]));
    for (sleeper, waker) in [
        ("kft_run_timer", "kft_in_timer"),
        ("kft_run_delayed", "kft_in_delayed"),
    ] {
        let sleeps = timed
            .stacks
            .filter(|it| it.split(";[woken by];").next().unwrap().contains(sleeper));
        let woken = sleeps.filter(|it| {
            it.split_once(";[woken by];")
                .is_some_and(|it| it.1.contains(waker))
        });
        // The rest is preemption, and waiting for the work to be flushed.
        assert!(woken.total() > sleeps.total() / 2, "{timed}");
    }
}

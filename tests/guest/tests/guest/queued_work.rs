//! `--through-work` draws a kworker's calls under the task that queued the work.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::{self, Watcher};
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

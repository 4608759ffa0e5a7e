//! Whose hits are counted. The wanted task runs `chain`, and the others run something else.

use std::fs;

use kflame_guest_tests::driver::{self, CHAIN, Driver, script};
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::{self, Watcher, callers, run_under};
use kflame_guest_tests::process::{eventually, shell};
use kflame_guest_tests::report::Report;

#[track_caller]
fn assert_only_chains(report: &Report, calls: u64) {
    report.assert_stacks(&driver::stacks(&[(CHAIN, calls)]));
    assert_eq!(report.summary.hits, calls, "{report}");
}

#[test]
fn a_command_alone_filters_nothing() {
    guest_only!();
    Driver::load();
    let report = kflame::profile("kft_leaf -n 2", &script("work 4"));
    report.assert_stacks(&driver::stacks(&[("kft_in_work;kft_leaf", 4)]));
}

#[test]
fn only_command_counts_it_and_its_descendants() {
    guest_only!();
    Driver::load();
    let chain = script("chain 3");
    // The command itself, a child, a grandchild, and then a kworker.
    let command = format!(
        "{chain}; ({chain}); (sh -c '{chain}'; true); {}",
        script("work 4")
    );
    assert_only_chains(
        &kflame::profile("kft_leaf -n 5 --only-command", &command),
        9,
    );
}

#[test]
fn pid_counts_every_thread_of_one_process() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start(&format!("kft_leaf -n 5 --pid {}", std::process::id()));
    driver.run("chain 3");
    std::thread::scope(|scope| drop(scope.spawn(|| driver.run("chain 4"))));
    shell(&script("first 5")).assert_exit(0);
    driver.run("work 6");
    assert_only_chains(&watcher.stop(), 7);
}

#[test]
fn pid_is_understood_inside_a_pid_namespace() {
    guest_only!();
    Driver::load();
    let start_both = format!(
        r#"mkfifo start finished
        (read line < start; {}; echo > finished; exec sleep 1000) &
        kflame=$1; shift 2; "$kflame" callers --pid $! "$@""#,
        script("chain 7")
    );
    let wrapper = [
        "unshare",
        "-pf",
        "--mount-proc",
        "sh",
        "-c",
        &start_both,
        "sh",
    ];
    let command = format!("{}; echo > start; read line < finished", script("first 5"));
    let run = run_under(&wrapper, &callers("kft_leaf -n 5"), &["sh", "-c", &command]);
    assert_only_chains(&Report::read(run), 7);
}

struct Cgroup(&'static str);

impl Cgroup {
    fn create(path: &'static str) -> Self {
        fs::create_dir(path).unwrap();
        Self(path)
    }

    fn run(&self, command: &str) {
        shell(&format!(
            "echo $$ > {}/cgroup.procs && {}",
            self.0,
            script(command)
        ))
        .assert_exit(0);
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = eventually(|| fs::remove_dir(self.0).is_ok());
    }
}

#[test]
fn cgroup_counts_it_and_those_below() {
    guest_only!();
    let driver = Driver::load();
    let wanted = Cgroup::create("/sys/fs/cgroup/wanted");
    let below = Cgroup::create("/sys/fs/cgroup/wanted/below");
    let other = Cgroup::create("/sys/fs/cgroup/other");
    let watcher = Watcher::start(&format!("kft_leaf -n 5 --cgroup {}", wanted.0));
    wanted.run("chain 3");
    below.run("chain 4");
    other.run("first 5");
    driver.run("second 6");
    assert_only_chains(&watcher.stop(), 7);
}

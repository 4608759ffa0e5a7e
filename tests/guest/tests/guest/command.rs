//! `-d` and `-- COMMAND`: when a run ends, and with which status.

use std::path::Path;

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::{self, callers, run_under};
use kflame_guest_tests::report::Report;
use kflame_guest_tests::stacks::Stacks;

#[test]
fn the_duration_ends_a_run_and_its_command() {
    guest_only!();
    Driver::load();
    let script = "echo $$ > pid; exec sleep 1000";
    let run = kflame::run_script(&callers("kft_leaf -d 2"), script);
    let command = Path::new("/proc").join(run.file("pid").trim());
    assert!(!command.exists(), "the command outlived {run}");
    Report::read(run);
}

#[test]
fn the_commands_status_is_kept_and_results_have_stdout_to_themselves() {
    guest_only!();
    Driver::load();
    let script = format!("{}; echo chatter; exit 7", driver::script("chain 3"));
    let run = kflame::run_script("callers kft_leaf -n 5", &script);
    run.assert_exit(7).assert_says(&["chatter"]);
    assert_eq!(
        Stacks::parse(&run.stdout),
        driver::stacks(&[(CHAIN, 3)]),
        "{run}"
    );
}

#[test]
fn failures_have_the_statuses_of_timeout() {
    guest_only!();
    Driver::load();
    let run = |target, command: &[&str]| run_under(&[], &format!("callers {target}"), command);
    run("no_such_function", &["true"])
        .assert_exit(125)
        .assert_says(&["no_such_function"]);
    run("kft_leaf", &["/proc/version"])
        .assert_exit(126)
        .assert_says(&["/proc/version"]);
    run("kft_leaf", &["no-such-command"])
        .assert_exit(127)
        .assert_says(&["no-such-command"]);
    run("kft_leaf", &["sh", "-c", "kill -KILL $$"]).assert_exit(128 + libc::SIGKILL);
}

#[test]
fn wrong_usage_exits_with_2() {
    guest_only!();
    for args in [
        "callers",
        "callers vfs_read -n 0",
        "callers vfs_read -d soon",
    ] {
        kflame::run(args).assert_exit(2);
    }
}

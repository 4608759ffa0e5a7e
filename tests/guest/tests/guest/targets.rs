//! What a target's name hooks.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::platform::pick;
use kflame_guest_tests::{guest_only, kernel, load};

#[test]
fn several_targets_share_one_profile() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kflame_test:kft_leaf udp_sendmsg tp:net:net_dev_queue");
    let ftrace = Ftrace::functions(&["kft_leaf", "udp_sendmsg"]);
    driver.run("chain 5");
    load::udp(7).unwrap();
    let truth = ftrace.stop();
    let report = watcher.stop();

    report.assert_same(&report.stacks.avoiding("__dev_queue_xmit"), &truth);
    let counts = ["kft_leaf", "udp_sendmsg", "net_dev_queue"].map(|name| report.counted_for(name));
    assert_eq!(counts, [5, 7, 7], "{report}");
    assert!(
        report
            .summary
            .backend
            .split('+')
            .any(|name| name == "tracepoint"),
        "{report}"
    );
}

#[test]
fn a_glob_hooks_each_match_once() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::for_each_backend("kft_chain_* kft_chain_inner --force");
    let ftrace = Ftrace::functions(&["kft_chain_outer", "kft_chain_middle", "kft_chain_inner"]);
    driver.run("chain 20");
    driver.run("recurse 3 3");
    let truth = ftrace.stop();
    assert_eq!(truth.total(), 60);
    for report in Watcher::stop_all(watchers) {
        report.assert_stacks(&truth);
    }
}

#[test]
fn a_base_name_finds_its_clone() {
    guest_only!(Tpm);
    let clone = kernel::find_symbol("tpm_dev_transmit.").expect("tpm_dev_transmit has a clone");
    let watcher = Watcher::start("tpm_dev_transmit");
    let ftrace = Ftrace::functions(&[clone]);
    load::tpm(1).unwrap();
    let truth = ftrace.stop();
    watcher.stop().assert_stacks(&truth);
}

#[test]
fn namesakes_are_all_hooked_and_kept_apart() {
    guest_only!();
    let driver = Driver::load();
    let mut watchers = Watcher::start_all([
        "kft_namesake -n 2",
        "kft_namesake -n 2 --backend kprobe --transport rows",
        "kft_leaf -n 2",
    ]);
    driver.run("first 3");
    driver.run("second 5");

    // The driver links the first before the second, so that is their address order.
    let as_callers = [
        ("kft_namesake#1;kft_leaf", 3),
        ("kft_namesake#2;kft_leaf", 5),
    ];
    watchers
        .remove(2)
        .stop()
        .assert_stacks(&driver::stacks(&as_callers));
    let as_targets = [
        ("kft_run_first;kft_namesake#1", 3),
        ("kft_run_second;kft_namesake#2", 5),
    ];
    for report in Watcher::stop_all(watchers) {
        report.assert_stacks(&driver::stacks(&as_targets));
    }
}

/// fentry would save only the one argument of the inlined namesake.
#[test]
fn a_function_with_a_namesakes_prototype_keeps_its_arguments() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_lookalike -n 2");
    driver.run("lookalike 3");
    let stacks = driver::stacks(&[("kft_run_lookalike;kft_lookalike", 3)]);
    watcher.stop().assert_stacks(&stacks);
}

/// The refusal of `target` mentions `name`, and says what hooking it would risk.
pub fn assert_refused_as_unsafe(target: &str, name: &str) {
    let run = kflame::run(&format!("callers {target} -d 1"));
    run.assert_exit(1).assert_says(&[name]);
    assert!(
        run.says("deadlock") || run.says("recurs"),
        "no reason from {run}"
    );
}

#[test]
fn an_unsafe_function_is_refused_with_the_reason() {
    guest_only!();
    let function = pick("_raw_spin_lock", "queued_spin_lock_slowpath");
    assert_refused_as_unsafe(function, function);
}

#[test]
fn a_glob_skips_unsafe_functions() {
    guest_only!();
    // This matches raw_sk_init and the _raw_spin_lock family.
    let watcher = Watcher::start("*raw_s*in*");
    let hooked = kernel::hooked_functions();
    let report = watcher.stop();
    assert!(hooked.contains("raw_sk_init"), "{hooked:?} by {report}");
    assert!(
        !hooked.iter().any(|name| name.starts_with("_raw_spin")),
        "{hooked:?} by {report}"
    );
}

#[test]
fn a_slow_glob_gives_an_estimate_and_asks_for_force() {
    guest_only!();
    let run = kflame::run("callers * --backend kprobe -d 1");
    run.assert_exit(1).assert_says(&["--force"]);
    assert!(
        run.says("minute") || run.says("hour"),
        "no estimate from {run}"
    );
}

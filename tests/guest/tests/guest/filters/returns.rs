//! `$retval`, on a function that recurses and sleeps.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{events, guest_only, kernel};
use serde_json::json;

fn workload(driver: &Driver) {
    driver.run_all(&["succeed 4 2", "fail 30 2", "succeed 5 0", "fail 6 0"]);
}

/// Taken with no return probe in place, since those change what ftrace sees.
fn failing_stacks(driver: &Driver) -> Stacks {
    let ftrace = Ftrace::functions(&["kft_fallible"]);
    workload(driver);
    ftrace.stop().through("kft_run_fail")
}

#[test]
fn errors_have_the_stacks_that_ftrace_gives_the_failing_caller() {
    guest_only!();
    let driver = Driver::load();
    let truth = failing_stacks(&driver);
    assert_eq!(truth.total(), 96);
    for backend in kernel::backends() {
        let args = format!("kft_fallible --backend {backend} --where '$retval < 0'");
        let watcher = Watcher::start(&args);
        workload(&driver);
        watcher.stop().assert_stacks(&truth);
    }
}

#[test]
fn a_result_and_an_argument_pick_one_level_of_a_recursion() {
    guest_only!();
    let driver = Driver::load();
    let middle = failing_stacks(&driver).filter(|stack| stack.matches("kft_fallible").count() == 2);
    for mode in ["--backend kprobe", "--transport rows"] {
        let args = format!("kft_fallible {mode} --where '$retval < 0 && depth == 1'");
        let watcher = Watcher::start(&args);
        workload(&driver);
        watcher.stop().assert_stacks(&middle);
    }
}

#[test]
fn each_result_meets_the_arguments_of_its_own_call() {
    guest_only!();
    let driver = Driver::load();
    for backend in kernel::exact_backends() {
        let args = format!("kft_fallible --backend {backend} --show depth,$retval");
        let stream = events::during(&args, || driver.run_all(&["fail 1 2", "succeed 1 1"]));
        assert_eq!(stream.column("depth"), json!([0, 1, 2, 0, 1]), "{stream}");
        assert_eq!(
            stream.column("$retval"),
            json!([-5, -6, -7, 0, 1]),
            "{stream}"
        );
    }
}

//! Modules and BPF programs that are unloaded while kflame runs.

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::kernel;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{bpf, guest_only};

/// Loads and unloads the two plugs by turns, until one has taken the other's address. Returns the
/// innermost three frames of their calls.
fn swap_plugs(driver: &Driver) -> Stacks {
    let mut expected = Vec::new();
    let mut previous = String::new();
    for (letter, calls) in [('a', 30), ('b', 50)].into_iter().cycle().take(20) {
        let address = driver.visit(letter, calls);
        let frame = |name| format!("plug_{letter}_{name} [kflame_plug_{letter}]");
        for entry in ["init", "exit"] {
            let stack = format!("{};{};kft_leaf [kflame_test]", frame(entry), frame("call"));
            expected.push((stack, calls));
        }
        if address == previous {
            return expected.into_iter().collect();
        }
        previous = address;
    }
    panic!("the kernel never reused a module's address");
}

#[test]
fn names_stay_right_when_an_address_is_reused() {
    guest_only!();
    let driver = Driver::load();
    let running = Watcher::for_each_transport("kft_leaf -n 3");
    // These learn of each stack only after its module has gone.
    let mut stopped = Watcher::for_each_transport("kft_leaf -n 3");
    let expected = Watcher::while_paused(&mut stopped, || swap_plugs(&driver));

    for report in Watcher::stop_all(running.into_iter().chain(stopped).collect()) {
        report.assert_stacks(&expected);
    }
}

#[test]
fn names_stay_right_after_a_bpf_program_is_unloaded() {
    guest_only!();
    let mut watchers = Watcher::for_each_transport(&format!("{} -n 2", bpf::HELPER));
    let programs_before = bpf::program_ids();
    Watcher::while_paused(&mut watchers, || {
        for _ in 0..3 {
            bpf::run_once("early", 10).unwrap();
            bpf::run_once("late", 20).unwrap();
        }
        assert!(bpf::program_ids().is_subset(&programs_before));
    });

    let expected = Stacks::parse("early 30\nlate 60\n");
    for report in Watcher::stop_all(watchers) {
        report.assert_same(&report.stacks.outermost_names(), &expected);
    }
}

#[test]
fn the_pin_note_tells_whether_rmmod_fails() {
    guest_only!();
    for backend in kernel::backends() {
        let driver = Driver::load();
        driver.wait_until_unpinned();
        let watcher = Watcher::start(&format!("kft_leaf -n 5 --backend {backend}"));
        driver.run("chain 5");
        let pinned = !driver.try_unload();
        let report = watcher.stop();

        assert_eq!(
            report.run.says("rmmod"),
            pinned,
            "pinned: {pinned}, by {report}"
        );
        assert!(
            !(pinned && backend == "kprobe"),
            "a kprobe pinned the module: {report}"
        );
        report.assert_same(
            &report.stacks.avoiding("kft_exit"),
            &driver::stacks(&[(CHAIN, 5)]),
        );
        if pinned {
            report.run.assert_says(&[driver::MODULE]);
            driver.wait_until_unpinned();
        } else {
            let farewell = driver::stacks(&[("kft_exit;kft_leaf", 1)]);
            report.assert_same(&report.stacks.through("kft_exit").cut(2), &farewell);
        }
    }
}

#[test]
fn unloading_a_hooked_module_is_warned_of() {
    guest_only!();
    let driver = Driver::load();
    driver.wait_until_unpinned();
    let start = || Watcher::start("kft_leaf --backend kprobe");
    let quiet = start().stop();
    assert!(!quiet.run.says("was unloaded"), "{quiet}");

    let watcher = start();
    assert!(driver.try_unload(), "a kprobe pinned the module");
    watcher
        .stop()
        .run
        .assert_says(&["was unloaded", driver::MODULE]);
}

//! Every hit is counted, lost or skipped. Reading a report checks that the three add up.

use std::collections::HashSet;

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::{guest_only, load};

#[test]
fn fifty_thousand_stacks_are_counted_exactly() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf -n 9 --interval 10m");
    driver.run("spread 60000 50000");
    watcher
        .stop()
        .assert_stacks(&driver::spread_stacks(60_000, 50_000));
}

#[test]
fn more_stacks_than_counters_are_counted_exactly() {
    guest_only!();
    const COUNTERS: u64 = 98_304;
    const FIRST: u64 = 65_536;
    const SECOND: u64 = COUNTERS - FIRST + 2000;
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf -n 10 --interval 10m");
    // A stack takes a counter at its second hit.
    driver.run(&format!("spread {} {FIRST}", 2 * FIRST));
    driver.run(&format!("respread {} {SECOND}", 2 * SECOND));
    // One stack with many hits, when no counter is left for it.
    driver.run("recurse 500 9");
    let report = watcher.stop();

    for (caller, distinct) in [("kft_run_spread", FIRST), ("kft_run_respread", SECOND)] {
        let found = report.stacks.through(caller).cut(9);
        report.assert_same(&found, &driver::spread_stacks(2 * distinct, distinct));
    }
    let recursion = "kft_recurse;".repeat(9) + "kft_leaf";
    report.assert_same(
        &report.stacks.through("kft_recurse"),
        &driver::stacks(&[(&recursion, 500)]),
    );
    let summary = &report.summary;
    assert_eq!(summary.counted, 2 * (FIRST + SECOND) + 500, "{report}");
}

#[test]
fn two_cpus_at_once_lose_no_count() {
    guest_only!();
    let driver = &Driver::load();
    let watcher = Watcher::start("kft_leaf -n 5");
    std::thread::scope(|scope| {
        for cpu in [0, 1] {
            scope.spawn(move || {
                load::pin_to(cpu).unwrap();
                driver.run("chain 20000");
            });
        }
    });
    watcher
        .stop()
        .assert_stacks(&driver::stacks(&[(CHAIN, 40_000)]));
}

#[test]
fn a_tiny_ring_and_a_stopped_reader_still_balance() {
    guest_only!();
    let driver = Driver::load();
    let mut watchers = Watcher::for_each_transport("kft_leaf -n 9 --ring-size 4K");
    Watcher::while_paused(&mut watchers, || driver.run("spread 2000 1000"));

    let truth = driver::spread_stacks(2000, 1000);
    let real: HashSet<&str> = truth.iter().map(|(stack, _)| stack).collect();
    for report in Watcher::stop_all(watchers) {
        let summary = &report.summary;
        assert_eq!((summary.hits, summary.skipped), (2000, 0), "{report}");
        assert!(summary.lost > 0 && summary.counted > 0, "{report}");
        report.run.assert_says(&["lost"]);
        for (stack, count) in report.stacks.iter() {
            assert!(
                real.contains(stack) && count <= 2,
                "{stack} {count} in {report}"
            );
        }
    }
}

#[test]
fn every_samples_at_a_random_stride_and_scales() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf -n 4 --every 10");
    // Two callers take turns, so a fixed stride of 10 would see only one of them.
    driver.run("frames 20000 1");
    let report = watcher.stop();

    assert_eq!(
        (report.summary.hits, report.summary.lost),
        (20_000, 0),
        "{report}"
    );
    assert_eq!(
        report.stacks.total(),
        10 * report.summary.counted,
        "{report}"
    );
    for caller in ["kft_frames_even", "kft_frames_odd"] {
        // Over six standard deviations either way.
        let estimate = report.stacks.through(caller).total();
        assert!(
            (8000..12_000).contains(&estimate),
            "{estimate} for {caller} in {report}"
        );
    }
}

//! `kflame locks` measures waits, and blames the task that held the lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::timing::{Row, measure};
use kflame_guest_tests::{guest_only, kernel, load};

/// Runs the commands on one CPU, while a task on the other wants each of the locks.
fn contend_with(driver: &Driver, hogs: &[&str]) {
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            load::pin_to(1).unwrap();
            while !is_over.load(Relaxed) {
                driver.run("contend");
            }
        });
        hogs.iter().for_each(|it| _ = driver.run_as("hog", 0, it));
        is_over.store(true, Relaxed);
    });
}

#[test]
fn each_hog_gets_the_blame_and_waits_agree_with_ftrace() {
    guest_only!();
    let driver = Driver::load();
    let symbols = kernel::read("/proc/kallsyms");
    let mutex = &symbols
        .lines()
        .find(|it| it.contains(" kft_mutex\t"))
        .unwrap()[..16];
    let _plain = kernel::Setting::tracefs("options/hash-ptr", "0", "1");
    let of_mutex = |task: &str, text: &str| text.contains(mutex).then(|| task.to_owned());
    let mut truth = Vec::new();
    let timed = measure("locks --json --metric blame", || {
        truth = Ftrace::spans(
            "lock/contention_begin",
            "lock/contention_end",
            of_mutex,
            || {
                contend_with(
                    &driver,
                    &[
                        "hog 5 100",
                        "busyhog 5 100",
                        "writehog 5 100",
                        "spinhog 3 20",
                    ],
                );
            },
        );
    });
    let rows = timed.run.rows::<Row>();
    let of = |lock: &'static str| {
        rows.iter()
            .filter(move |it| it.lock.as_ref().is_some_and(|it| it.starts_with(lock)))
    };
    let waited = |lock| of(lock).map(|it| it.total).sum::<f64>();
    let is_near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 0.05;
    assert_eq!(
        of("kft_mutex").map(|it| it.calls).sum::<u64>(),
        truth.len() as u64,
        "{timed}"
    );
    assert!(
        is_near(waited("kft_mutex"), truth.iter().sum::<u64>() as f64),
        "{truth:?} by ftrace, and {timed}"
    );
    assert!(
        of("kft_mutex").all(|it| it.function == driver::in_module("kft_run_contend")),
        "{timed}"
    );
    assert!(waited("kft_rwlock") > 20e6, "{timed}");

    let blamed = |lock, hog| {
        timed
            .stacks
            .filter(|it| it.starts_with(lock))
            .through(hog)
            .total() as f64
    };
    let [asleep, busy] = ["kft_run_hog", "kft_run_busyhog"].map(|it| blamed("kft_mutex", it));
    assert!(
        asleep > 250e6 && busy > 250e6 && is_near(asleep + busy, waited("kft_mutex")),
        "{timed}"
    );
    assert!(
        is_near(blamed("kft_rwsem", "kft_run_writehog"), waited("kft_rwsem")),
        "{timed}"
    );
}

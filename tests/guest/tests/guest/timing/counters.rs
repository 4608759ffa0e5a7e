//! Counters, on calls whose page faults and context switches are known.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::timing::{self, Timed, Timers};
use kflame_guest_tests::waiters::{FAULTS, SWITCHES, Waiters};
use kflame_guest_tests::{guest_only, kernel, kflame};

use super::{counts, from};

const COUNTERS: &str = "--json --counters page-faults,context-switches";

/// The context switches that preemption has added inside the calls, and with those around them.
fn extra_switches(driver: &Driver) -> [u64; 2] {
    ["extra_switches", "outer_switches"].map(|it| driver.parameter(it))
}

/// Each function's calls, given as (name, calls, switches in each), took just those context switches,
/// and between them the extra ones that the driver has seen since `before`.
#[track_caller]
fn assert_switches(
    timed: &Timed,
    functions: &[(&str, u64, u64)],
    driver: &Driver,
    before: [u64; 2],
) {
    let now = extra_switches(driver);
    let [least, most] = [0, 1].map(|it| now[it] - before[it]);
    let mut surplus = 0.0;
    for &(function, calls, each) in functions {
        if most == 0 {
            timed.assert_each(function, "context-switches", calls, each);
        }
        let row = timed.row(function, "context-switches");
        assert!(row.max <= Some((each + most) as f64), "maximum of {timed}");
        surplus += row.total - (calls * each) as f64;
    }
    let possible = least as f64..=most as f64;
    assert!(
        possible.contains(&surplus),
        "{surplus} is not in {possible:?}: {timed}"
    );
}

#[test]
fn each_call_is_charged_exactly_even_if_it_migrates() {
    guest_only!();
    let driver = Driver::load();
    for backend in kernel::exact_backends() {
        let args = format!(
            "cost kft_toll kft_waiter kft_fault {COUNTERS} --metric page-faults --backend {backend}"
        );
        let before = extra_switches(&driver);
        let timed = timing::measure(&args, || {
            let waiters = Waiters::start(&driver, 2);
            // Both CPUs' counters move, by different amounts, while the waiters sleep.
            driver.run_as("toll", 0, "toll 4 7");
            driver.run_as("toll", 1, "toll 6 7");
            waiters.move_to(1);
        });
        timed.assert_each("kft_toll", "page-faults", 10, 7);
        timed.assert_each("kft_waiter", "page-faults", 2, FAULTS);
        assert_switches(
            &timed,
            &[("kft_toll", 10, 3), ("kft_waiter", 2, SWITCHES)],
            &driver,
            before,
        );
        let own = ["kft_toll", "kft_fault"].map(|name| timed.row(name, "page-faults").own);
        assert_eq!(own, [0.0, 74.0], "own faults of {timed}");
        let expected = counts(&[
            ("kft_write;kft_run_toll;kft_toll;kft_fault", 70),
            ("kft_write;kft_run_wait;kft_waiter;kft_fault", 2 * FAULTS),
        ]);
        timed.assert_same(&from("kft_write", &timed.stacks), &expected);
    }
}

#[test]
fn two_hundred_tasks_may_sleep_in_one_function() {
    guest_only!();
    let driver = Driver::load();
    let args = format!("cost kft_waiter {COUNTERS}");
    let before = extra_switches(&driver);
    let timed = timing::measure(&args, || drop(Waiters::start(&driver, 200)));
    timed.assert_each("kft_waiter", "page-faults", 200, FAULTS);
    assert_switches(&timed, &[("kft_waiter", 200, SWITCHES)], &driver, before);
}

#[test]
fn periodic_work_cannot_hide_from_every() {
    guest_only!();
    const CALLS: u64 = 60_000;
    const TRUTH: f64 = (CALLS / 100 * 5) as f64;
    let driver = Driver::load();
    // A fixed stride would give no faults, or a hundred times too many.
    let holds_the_truth = |timed: &Timed| {
        assert_eq!(timed.stat("hits"), CALLS, "hits of {timed}");
        let measured = timed.stat("counted");
        assert!((450..750).contains(&measured), "calls of {timed}");
        let row = timed.row("kft_rarely_costly", "page-faults");
        let (Some(low), Some(high)) = (row.total_low, row.total_high) else {
            panic!("no interval from {timed}");
        };
        assert!((low..=high).contains(&row.total), "total of {timed}");
        assert!(high - low < 3.0 * TRUTH, "a wide interval from {timed}");
        (low..=high).contains(&TRUTH)
    };
    // An honest interval misses now and then, so the first side to reach four runs wins.
    let (mut held, mut missed) = (0, Vec::new());
    while held < 4 {
        let args = "cost kft_rarely_costly --json --counters page-faults --every 100";
        let timers = Timers::start(vec![args; 4 - held]);
        driver.run(&format!("rare {CALLS} 5"));
        for timed in timers.stop() {
            if holds_the_truth(&timed) {
                held += 1;
            } else {
                missed.push(timed.row("kft_rarely_costly", "page-faults"));
            }
        }
        assert!(missed.len() < 4, "{TRUTH} lies outside {missed:#?}");
    }
}

#[test]
fn every_picks_an_outermost_call_with_all_beneath_it() {
    guest_only!();
    const ROUNDS: u64 = 2000;
    let driver = Driver::load();
    for backend in kernel::backends() {
        let args = format!(
            "cost kft_chain_outer kft_chain_inner kft_recurse --json --metric calls --every 10 --backend {backend}"
        );
        let timed = timing::measure(&args, || {
            driver.run(&format!("chain {ROUNDS}"));
            driver.run(&format!("recurse {ROUNDS} 3"));
        });
        assert_eq!(timed.stat("hits"), 5 * ROUNDS, "hits of {timed}");
        let chains = timed.row("kft_chain_outer", "wall").calls;
        let recursions = timed.row("kft_recurse", "wall").calls / 3;
        for estimate in [chains, recursions] {
            assert!(estimate.abs_diff(ROUNDS) < 700, "estimates of {timed}");
        }
        let recursion =
            |depth| format!("kft_write;kft_run_recurse{}", ";kft_recurse".repeat(depth));
        let expected = counts(&[
            ("kft_write;kft_run_chain;kft_chain_outer", chains),
            (
                "kft_write;kft_run_chain;kft_chain_outer;kft_chain_middle;kft_chain_inner",
                chains,
            ),
            (&recursion(1), recursions),
            (&recursion(2), recursions),
            (&recursion(3), recursions),
        ]);
        timed.assert_same(&from("kft_write", &timed.stacks), &expected);
    }
}

#[test]
fn calls_that_are_picked_together_widen_the_interval() {
    guest_only!();
    const EVERY: f64 = 4.0;
    let driver = Driver::load();
    let args = "cost kft_write kft_fault --json --counters page-faults --every 4";
    let timed = timing::measure(args, || (0..100).for_each(|_| driver.run("toll 8 1")));
    // Each pick holds eight calls of one fault each.
    let row = timed.row("kft_fault", "page-faults");
    let squares = row.total / EVERY / 8.0 * 64.0;
    let margin = (1.96 * (EVERY * (EVERY - 1.0) * squares).sqrt()).ceil();
    assert!(row.total > 0.0, "{timed}");
    assert_eq!(row.total_high, Some(row.total + margin), "{timed}");
}

#[test]
fn software_counters_are_offered_where_hardware_has_none() {
    guest_only!(X86);
    Driver::load();
    kflame::run("cost kft_leaf --counters cycles -d 1")
        .assert_exit(1)
        .assert_says(&["cycles", "hardware", "page-faults", "context-switches"]);
}

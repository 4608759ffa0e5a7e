//! Wall, CPU and sleep time, and the timeline of slow calls.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::guest_only;
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::timing::{self, Timers};
use serde_json::Value;

use super::from;

#[test]
fn wall_time_is_cpu_time_and_sleep() {
    guest_only!();
    const SLEPT_NS: u64 = 1_000_000_000;
    let driver = Driver::load();
    let metrics = ["wall", "cpu", "sleep"];
    let timers = Timers::start(
        metrics.map(|metric| format!("cost kft_sleeper kft_culprit --json --metric {metric}")),
    );
    driver.run("sleep 2 500000");
    driver.run("culprit 200");
    let all = timers.stop();
    let totals = |function| [0, 1, 2].map(|run| all[run].stacks.through(function).total());

    for function in ["kft_sleeper", "kft_culprit"] {
        let [wall, cpu, sleep] = totals(function);
        // The three runs read the clock at slightly different moments.
        assert!(
            wall.abs_diff(cpu + sleep) < wall / 5,
            "{function}: {wall} is not {cpu} + {sleep}"
        );
        let table = all[0].row(function, "wall").total;
        assert_eq!(table, wall as f64, "the table differs in {}", all[0]);
    }
    let [wall, cpu, sleep] = totals("kft_sleeper");
    assert!(wall >= SLEPT_NS * 99 / 100, "{}", all[0]);
    assert!(sleep > cpu, "the sleeper ran for {cpu} and slept {sleep}");
    let [_, cpu, sleep] = totals("kft_culprit");
    assert!(cpu > sleep, "the spinner ran for {cpu} and slept {sleep}");

    for (stack, _) in from("kft_sleeper", &all[2].stacks).iter() {
        assert!(stack.ends_with("schedule"), "sleep at {stack}");
    }
    let in_usleep = all[2].stacks.through("schedule_hrtimeout_range_clock");
    assert!(in_usleep.total() > SLEPT_NS / 2, "{}", all[2]);
}

#[test]
fn the_timeline_holds_only_slow_calls() {
    guest_only!();
    let driver = Driver::load();
    let args = "cost kft_write kft_sleeper kft_chain_outer kft_leaf --slower-than 400ms --timeline slow.json";
    let timed = timing::measure(args, || {
        for _ in 0..2 {
            driver.run("chain 3");
            driver.run("sleep 1 10");
            driver.run("sleep 3 150000");
        }
    });
    let file: Value = timed.run.json("slow.json");
    let events = file.get("traceEvents").unwrap_or(&file);
    let spans = |function: &str| -> Vec<(f64, f64)> {
        let events = events.as_array().expect("a list of events").iter();
        events
            .filter(|event| event["ph"] == "X")
            .filter(|event| event["name"].as_str().map(symbol) == Some(function))
            .map(|event| ["ts", "dur"].map(|key| event[key].as_f64().expect("microseconds")))
            .map(|[start, length]| (start, start + length))
            .collect()
    };
    let found = ["kft_write", "kft_sleeper", "kft_leaf", "kft_chain_outer"].map(spans);
    assert_eq!(found.each_ref().map(Vec::len), [2, 6, 6, 0], "{file}");
    let [writes, sleepers, ..] = found;
    for (start, end) in writes {
        let inside = sleepers
            .iter()
            .filter(|span| start <= span.0 && span.1 <= end);
        assert_eq!(inside.count(), 3, "{file}");
    }
    assert!(
        sleepers.iter().all(|(start, end)| end - start >= 150_000.0),
        "{file}"
    );
}

#[test]
fn a_slow_interrupt_is_kept_inside_the_quick_call_that_it_broke_into() {
    guest_only!();
    let driver = Driver::load();
    let args = "cost kft_run_irq kft_in_irq --slower-than 250ms --timeline slow.json";
    let timed = timing::measure(args, || driver.run_all(&["irq 3", "irq 1 500"]));
    assert_eq!(timed.stat("slow_calls"), 1, "{timed}");
    assert!(timed.run.file("slow.json").contains("kft_in_irq"));
}

/// The kernel skips the exit program for an interrupt that has broken into that same program.
#[test]
fn a_call_whose_return_was_missed_is_not_charged_for_the_next_sleep() {
    guest_only!(Fentry);
    let driver = Driver::load();
    let args = "cost kft_leaf --backend fentry --metric sleep";
    let timed = timing::measure(args, || {
        driver.run("collide 100");
    });
    assert!(timed.stat("missed") > 0, "{timed}");
    assert_eq!(timed.stacks.through("msleep").total(), 0, "{timed}");
}

/// The functions between do nothing, so nearly all of their time would be the hooks'.
#[test]
fn the_trampolines_are_timed() {
    guest_only!();
    let driver = Driver::load();
    let timed = timing::measure("cost 'kft_chain_*' --json", || driver.run("chain 2000"));
    // Each of the 6,000 calls passes two, and neither takes less than a nanosecond.
    let taken_off = timed.stat("trampoline_ns");
    let possible = 6000..timed.stat("duration_ns");
    assert!(possible.contains(&taken_off), "{timed}");
    timed
        .run
        .assert_says(&["taken off the times", "in the kernel's trampolines"]);
}

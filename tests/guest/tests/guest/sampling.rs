//! `kflame sample`, judged by the test driver's known costs and by the kernel's timer trace.

use std::collections::BTreeSet;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::kernel::{Setting, TRACEFS};
use kflame_guest_tests::platform::{ARM64, SYSCALL_ENTRY, pick};
use kflame_guest_tests::report::{Report, SUMMARY};
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::{guest_only, kflame};
use serde_json::Value;

const RATE_LIMIT: &str = "kernel/perf_event_max_sample_rate";

#[track_caller]
fn sample(args: &str, script: &str) -> Report {
    // An emulated PMU makes the kernel lower it so far that an idle CPU's timer is throttled.
    let _restored = Setting::sysctl(RATE_LIMIT, "100000");
    kflame::report(&format!("sample {args}"), script)
}

fn figure(report: &Report, name: &str) -> u64 {
    report.run.json::<Value>(SUMMARY)[name].as_u64().unwrap()
}

#[test]
fn every_page_fault_beneath_a_function_is_sampled_at_its_instruction() {
    guest_only!();
    Driver::load();
    // `kft_run_toll` lies beyond the depth.
    let args = "--event page-faults --under kft_run_toll --depth 2 --ips --json";
    let report = sample(args, &driver::script("toll 4 50"));
    // arm64 has no function for `get_user`.
    let stack = match ARM64 {
        true => driver::in_module("kft_toll;kft_fault"),
        // It pushes no frame, so frame pointers skip its caller.
        false if kflame_guest_tests::kernel::has_frame_pointers() => {
            format!("{};__get_user_1", driver::in_module("kft_toll"))
        }
        false => format!("{};__get_user_1", driver::in_module("kft_fault")),
    };
    report.assert_stacks(&[(stack, 200)].into_iter().collect());
    assert!(figure(&report, "left_out") > 0, "{report}");
    report
        .run
        .assert_says(&["left out", "not beneath kft_run_toll"]);

    let row: Value = serde_json::from_str(&report.run.stdout).expect("one instruction");
    assert_eq!(row["samples"], 200);
    let offset = row["offset"].as_u64().unwrap();
    let function = pick("__get_user_1", "kft_fault");
    let instruction = row["instruction"].as_str().unwrap();
    let instruction = instruction.trim_end_matches(" [kflame_test]");
    assert_eq!(instruction, format!("{function}+{offset:#x}"));
}

#[test]
fn a_stack_that_is_cut_short_of_the_function_is_not_left_out_in_silence() {
    guest_only!();
    Driver::load();
    let run = |depth| {
        let script = driver::script(&format!("recurse 200000 {depth}"));
        sample("--under kft_write --only-command", &script).run
    };
    run(150).assert_says(&["whose stack was cut"]);
    assert!(!run(3).says("whose stack was cut"));
}

#[test]
fn a_period_keeps_that_share_of_a_drivers_events() {
    guest_only!();
    Driver::load();
    let args = "--event page-faults --period 10 --driver kflame_test";
    let report = sample(args, &driver::script("toll 10 1000"));
    // Five standard deviations either side of 1,000.
    assert!((850..=1150).contains(&report.stacks.total()), "{report}");
    assert_eq!(report.stacks.avoiding("kft_write").total(), 0, "{report}");
}

#[test]
fn the_timer_finds_a_busy_loop_and_user_mode() {
    guest_only!();
    Driver::load();
    let spin = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
    // An emulated second CPU may calibrate `udelay` to nothing.
    let busy = driver::script("culprit 300");
    let script = format!("taskset -c 0 sh -c '{busy}'; {spin}");
    let report = sample("-F 499 --only-command", &script);
    // The culprit does 40 of each round's 44 units of work.
    let all = report.stacks.through("kft_run_culprit");
    let culprit = all.through("kft_culprit");
    // Frame pointers skip it where a sample finds its callee with no frame.
    let is_skipped = kflame_guest_tests::kernel::has_frame_pointers();
    let beneath = all.through(if is_skipped {
        "kft_level3"
    } else {
        "kft_culprit"
    });
    let share = beneath.total() as f64 / all.total() as f64;
    assert!(culprit.total() > 50, "{report}");
    assert!(
        all.total() > 100 && (pick(0.8, 0.75)..0.99).contains(&share),
        "{share} of {report}"
    );
    for (stack, _) in culprit.iter() {
        let frames: Vec<_> = stack.split(';').map(symbol).collect();
        assert!(frames[0].starts_with(SYSCALL_ENTRY), "{stack}");
        assert!(
            frames
                .join(";")
                .contains("kft_level1;kft_level2;kft_level3;kft_culprit"),
            "{stack}"
        );
    }
    assert!(
        report.stacks.iter().any(|(stack, _)| stack == "[user]"),
        "{report}"
    );
    assert_eq!(report.stacks.through("do_idle").total(), 0, "{report}");
}

/// The nanoseconds between the times for which the first CPU's sampling timers are set.
fn intervals(args: &str) -> Vec<u64> {
    let script = format!(
        "mkdir {TRACEFS}/instances/sampling && cd {TRACEFS}/instances/sampling &&
         echo 1 > tracing_cpumask && echo 1 > events/timer/hrtimer_start/enable && sleep 2 &&
         echo 0 > tracing_on && grep perf_swevent_hrtimer trace; cd .. && rmdir sampling"
    );
    let report = sample(args, &script);
    let expiry = |line: &str| {
        line.split_once(" expires=")?
            .1
            .split(' ')
            .next()?
            .parse()
            .ok()
    };
    let mut times: Vec<u64> = report.run.stdout.lines().filter_map(expiry).collect();
    assert!(times.len() > 30, "{report}");
    times.sort_unstable();
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn intervals_vary_around_the_mean_unless_jitter_is_off() {
    guest_only!();
    const PERIOD: u64 = 20_000_000;
    let fixed = intervals("-F 50 --no-jitter");
    assert!(fixed.iter().all(|it| it % PERIOD == 0), "{fixed:?}");

    let jittered = intervals("-F 50");
    let milliseconds: BTreeSet<_> = jittered.iter().map(|it| it / 1_000_000).collect();
    assert!(milliseconds.len() > 10, "{jittered:?}");
    let mean = jittered.iter().sum::<u64>() / jittered.len() as u64;
    assert!(mean.abs_diff(PERIOD) < PERIOD / 5, "{jittered:?}");
}

#[test]
fn throttling_shows() {
    guest_only!();
    let script = format!("echo 1 > /proc/sys/{RATE_LIMIT}; sleep 0.3");
    let report = sample("-F 999 --no-jitter", &script);
    assert!(figure(&report, "throttled") > 0, "{report}");
    report.run.assert_says(&["the kernel throttled sampling"]);
}

#[test]
fn refusals_say_what_to_do() {
    guest_only!();
    for (args, code, phrase) in [
        ("--under vfs_reed", 1, "closest: vfs_read"),
        (
            pick("--event cycles", "--event branch-misses"),
            1,
            "page-faults",
        ),
        ("--event page-faults -F 99", 2, "--period N"),
        ("--period 5", 2, "-F HZ"),
    ] {
        let run = kflame::run(&format!("sample -d 1 {args}"));
        run.assert_exit(code).assert_says(&[phrase]);
    }
}

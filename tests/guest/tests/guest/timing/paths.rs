//! Which calls are counted, and under which callers.

use std::collections::BTreeSet;

use kflame_guest_tests::driver::{self, CHAIN, Driver, MODULE};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kernel::{self, TRACEFS};
use kflame_guest_tests::platform::pick;
use kflame_guest_tests::process::Process;
use kflame_guest_tests::stacks::{Stacks, symbol};
use kflame_guest_tests::timing::{self, Timers};
use kflame_guest_tests::waiters::Waiters;
use kflame_guest_tests::{guest_only, note};

use super::{counts, from};

/// Every function that the workload enters.
const ENTERED: [&str; 10] = [
    "kft_write",
    "kft_run_recurse",
    "kft_recurse",
    "kft_run_sleep",
    "kft_sleeper",
    "kft_run_timer",
    "kft_in_timer",
    "kft_run_irq",
    "kft_in_irq",
    "kft_leaf",
];

/// Options that leave out the rest, since a hook is slow to attach under emulation.
fn exclusions() -> String {
    let traceable = kernel::read(&format!("{TRACEFS}/available_filter_functions"));
    let others: BTreeSet<&str> = traceable
        .lines()
        .filter(|line| line.starts_with("kft_") && line.ends_with(&format!("[{MODULE}]")))
        .map(symbol)
        .filter(|name| !ENTERED.contains(name) && *name != "kft_init")
        .collect();
    let option = |name| format!(" --exclude {name}");
    others.into_iter().map(option).collect()
}

/// What an interrupt breaks into differs from run to run, so its stacks start at the handler's caller.
fn repeatable(stacks: &Stacks) -> Stacks {
    stacks.map(|stack| {
        let frames: Vec<&str> = stack.split(';').collect();
        let handler = frames.iter().position(|name| name.starts_with("kft_in_"));
        frames[handler.map_or(0, |at| at.saturating_sub(1))..].join(";")
    })
}

#[test]
fn a_drivers_calls_equal_ftraces() {
    guest_only!();
    let driver = Driver::load();
    let workload = || driver.run_all(&["recurse 7 3", "sleep 3 2000", "timer 4", "irq 5"]);
    let ftrace = Ftrace::functions(&ENTERED);
    workload();
    let truth = repeatable(&ftrace.stop());
    let exclusions = exclusions();
    for backend in kernel::backends() {
        let args = format!("driver {MODULE} --metric calls --backend {backend} {exclusions}");
        let timed = timing::measure(&args, workload);
        timed.assert_same(&repeatable(&timed.stacks), &truth);
        assert_eq!(timed.stat("hits"), truth.total(), "hits of {timed}");
        for (handler, entry) in [
            ("kft_in_irq", pick("sysvec", "gic_handle_irq")),
            ("kft_in_timer", "softirq"),
        ] {
            let stacks = timed.stacks.through(handler);
            assert!(
                stacks.iter().all(|(stack, _)| stack.contains(entry)),
                "{handler} is drawn without its interrupt by {timed}"
            );
        }
    }
}

/// Between them, with `wait` and a read, they enter all of the driver but its tracepoint's code.
const EVERY_COMMAND: &str = "chain 2,recurse 3 4,sleep 2 100,timer 2,irq 3,work 4,frames 5 2,\
    spread 7 7,respread 3 3,first 2,second 3,typed 2,edges 3,message 4,narrow 2,many 3,pair 4,\
    clone 5,fail 2 3,succeed 1 2,toll 2 1,rare 100 1,culprit 2";

#[test]
fn every_functions_calls_equal_function_graphs() {
    guest_only!();
    let driver = Driver::load();
    let workload = || {
        EVERY_COMMAND.split(',').for_each(|it| driver.run(it));
        drop(Waiters::start(&driver, 2));
        driver.leaf_calls();
    };
    let truth = Ftrace::graph_calls(MODULE, workload);
    let functions = truth.iter().count();
    note(&format!("{} calls of {functions} functions", truth.total()));
    assert!(functions >= 60, "function_graph saw only {truth:?}");

    let timed = timing::measure(&format!("driver {MODULE} --metric calls"), workload);
    let calls = timed.stacks.cut(1).map(|frame| symbol(frame).to_owned());
    timed.assert_same(&calls, &truth);
}

#[test]
fn calls_may_be_under_way_at_the_start_and_the_end() {
    guest_only!();
    let driver = Driver::load();
    let expected = counts(&[("kft_waiter", 1 + 2), ("kft_waiter;kft_fault", 3 + 2 + 2)]);
    // One at a time: the kernel cannot unwind through a kretprobe on top of an fprobe.
    for backend in kernel::exact_backends() {
        let early = Waiters::start(&driver, 3);
        let timers = Timers::start([format!(
            "cost kft_waiter kft_fault --json --counters page-faults --metric calls --backend {backend}"
        )]);
        // Each early call enters kft_fault once more, and then returns.
        drop(early);
        drop(Waiters::start(&driver, 1));
        let late = Waiters::start(&driver, 2);
        let timed = timers.stop().remove(0);
        drop(late);

        timed.assert_same(&from("kft_waiter", &timed.stacks), &expected);
        timed.assert_each("kft_fault", "page-faults", 7, 1);
        // An unfinished call must not pass for a cheap one.
        let waiter = timed.row("kft_waiter", "page-faults");
        assert_eq!([waiter.p50, waiter.max], [Some(2.0); 2], "{timed}");
    }
}

#[test]
fn two_hundred_tasks_asleep_in_a_driver_are_all_timed() {
    guest_only!();
    const TASKS: u64 = 200;
    let driver = Driver::load();
    let kprobes = kernel::backends().into_iter().filter(|&it| it != "fentry");
    let forced = kprobes.map(|it| format!("cost kft_waiter kft_toll --json --backend {it}"));
    for command in forced.chain([format!("cost {MODULE}:* --json")]) {
        let args = format!("{command} --counters page-faults --metric calls");
        let timed = timing::measure(&args, || {
            drop(Waiters::start(&driver, TASKS as usize));
            driver.run("toll 3 4");
        });
        assert_eq!(timed.stat("missed"), 0, "{timed}");
        timed.assert_each("kft_waiter", "page-faults", TASKS, 2);
        timed.assert_each("kft_toll", "page-faults", 3, 4);
        let expected = counts(&[
            ("kft_write;kft_run_wait;kft_waiter", TASKS),
            ("kft_write;kft_run_toll;kft_toll", 3),
        ]);
        let stacks = from("kft_write", &timed.stacks);
        let found = stacks.filter(|it| it.ends_with("kft_waiter") || it.ends_with("kft_toll"));
        timed.assert_same(&found, &expected);
    }
}

#[test]
fn frames_between_hooked_functions_are_drawn_in_order_across_a_tail_call() {
    guest_only!();
    let driver = Driver::load();
    for backend in kernel::backends() {
        let args =
            |it| format!("cost kft_write kft_jumper kft_leaf --metric {it} --backend {backend}");
        let timers = Timers::start([args("calls")]);
        driver.run("jump 2");
        driver.run("chain 3");
        let calls = timers.stop().remove(0);
        let to_jumper = "kft_write;kft_run_jump;kft_before_jump;kft_jumper";
        let expected = counts(&[
            ("kft_write", 2),
            (to_jumper, 2),
            (&format!("{to_jumper};kft_jump_target;kft_leaf"), 2),
            (&format!("kft_write;{CHAIN}"), 3),
        ]);
        calls.assert_same(&from("kft_write", &calls.stacks), &expected);

        let sleep = timing::measure(&args("sleep"), || driver.run("jump 2"));
        let sleeps = from("kft_write", &sleep.stacks).through("msleep");
        let start = format!("{to_jumper};kft_jump_target;msleep;");
        assert!(
            sleeps.total() > 0 && sleeps.iter().all(|it| it.0.starts_with(&start)),
            "{sleep}"
        );
    }
}

#[test]
fn frames_that_were_not_taken_are_marked() {
    guest_only!();
    let driver = Driver::load();
    let args = "cost kft_write kft_run_chain kft_leaf -n 1 --metric calls";
    let timed = timing::measure(args, || driver.run("chain"));
    let expected = ["kft_write", "kft_run_chain"]
        .map(driver::in_module)
        .join(";");
    let expected = format!("{expected};[stack cut];{}", driver::in_module("kft_leaf"));
    assert!(
        timed.stacks.iter().any(|it| it.0.ends_with(&expected)),
        "{timed}"
    );
}

#[test]
fn a_call_within_a_context_switch_is_timed() {
    guest_only!();
    let driver = Driver::load();
    let switching = pick("switch_mm_irqs_off", "fpsimd_thread_switch");
    let args = format!("cost kft_sleeper {switching} --json --metric calls");
    let timed = timing::measure(&args, || {
        // x86 calls it only on the way to a task that has memory of its own.
        let spin = "echo ready; while :; do :; done";
        let mut rival = Process::spawn(&["taskset", "-c", "0", "sh", "-c", spin]);
        rival.wait_for_line("stdout", "ready");
        driver.run_as("sleeper", 0, "sleep 15 20000");
    });
    let within = timed.stacks.through("kft_sleeper").through(switching);
    assert!(within.total() >= 5, "{timed}");
    assert_eq!(timed.stat("missed"), 0, "{timed}");
    assert!(timed.row("kft_sleeper", "wall").own >= 50e6, "{timed}");
}

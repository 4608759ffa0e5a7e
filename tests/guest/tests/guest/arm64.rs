//! What arm64 does in its own way: the link register, system call numbers and the emulated PMU.

use kflame_guest_tests::driver::{self, CHAIN, Driver, MODULE};
use kflame_guest_tests::kernel::Setting;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::process::shell;
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{guest_only, kernel, note, timing};

/// Return probes and function_graph both overwrite the link register.
#[test]
fn no_immediate_caller_is_missing_whoever_else_is_tracing() {
    guest_only!(Arm64);
    let cpu = kernel::read("/proc/cpuinfo");
    let is_cortex_a72 = cpu.contains(": 0xd08");
    assert_eq!(cpu.contains(" paca"), !is_cortex_a72, "{cpu}");
    let signs = format!("objdump -d $KFLAME_TEST_MODULES/{MODULE}.ko | grep -q paciasp");
    shell(&signs).assert_exit(0);
    let driver = Driver::load();
    let watchers = Watcher::for_each_backend("kft_leaf -n 5");
    let workload = || driver.run_all(&["chain 3", "recurse 2 4"]);
    workload();
    for attach in [Tracer::kprobes, Tracer::function_graph] {
        let _tracer = attach(&["kft_leaf", "kft_chain_inner", "kft_recurse"]);
        workload();
    }
    let recursion = "kft_recurse;".repeat(4) + "kft_leaf";
    for report in Watcher::stop_all(watchers) {
        report.assert_stacks(&driver::stacks(&[(CHAIN, 9), (&recursion, 6)]));
    }
}

/// `arch_counter_read` pushes its frame late, and the clock beneath it pushes none.
#[test]
fn a_sample_in_a_leaf_function_has_its_caller() {
    guest_only!(Arm64);
    Driver::load();
    let report = kflame::report(
        "sample -F 499 --under kft_culprit",
        &driver::script("culprit 200"),
    );
    let clock_reads = report.stacks.through("arch_counter_read");
    assert!(clock_reads.total() > 10, "{report}");
    for (stack, _) in clock_reads.avoiding("el1h_64_irq").iter() {
        let frames = Vec::from_iter(stack.split(';').map(symbol)).join(";");
        let path = "kft_level3;kft_culprit;ktime_get;arch_counter_read";
        assert!(frames.contains(path), "{stack}");
    }
}

#[test]
fn system_calls_have_the_names_and_arguments_that_strace_gives() {
    guest_only!(Arm64);
    let command = "sh -c 'mkdir d; ln -s d l; mv l m; ls m/; rm m; rmdir d'";
    let run = shell(&format!(
        "$KFLAME syscalls -- {command} && strace -f -o peer {command}"
    ));
    let theirs = run.assert_exit(0).file("peer");
    // Sorted, since the processes overlap. strace's remarks start with punctuation.
    let calls = |text: &str, keep: fn(&str) -> Option<&str>| {
        let lines = text.lines().filter_map(|it| it.split_once(' '));
        let calls = lines.map(|it| it.1.trim_start());
        let calls = calls.filter(|it| it.starts_with(char::is_alphabetic));
        let mut calls = Vec::from_iter(calls.filter_map(keep).map(str::to_owned));
        calls.sort();
        calls
    };
    // How often the dynamic loader trims a mapping depends on its random address.
    let name: fn(&str) -> Option<&str> =
        |call| Some(call.split_once('(')?.0).filter(|&it| it != "munmap");
    assert_eq!(calls(&run.stdout, name), calls(&theirs, name));

    let change: fn(&str) -> Option<&str> = |call| {
        let names = ["mkdirat(", "symlinkat(", "unlinkat("];
        let is_change = names.iter().any(|it| call.starts_with(it));
        call.split([')', '<'])
            .next()
            .map(str::trim)
            .filter(|_| is_change)
    };
    assert_eq!(calls(&run.stdout, change), calls(&theirs, change));
    assert_eq!(calls(&theirs, change).len(), 4, "{theirs}");
}

#[test]
fn cycles_equal_the_emulated_clock() {
    guest_only!(Arm64);
    assert_one_each_nanosecond("cycles");
}

#[test]
#[ignore = "the PMU counts instructions only with --icount; `test --arch arm64` boots such a guest"]
fn cycles_and_instructions_equal_the_emulated_clock() {
    guest_only!(Arm64);
    assert_one_each_nanosecond("cycles,instructions");
}

/// QEMU counts a cycle for each nanosecond. With `--icount` that is also one instruction.
fn assert_one_each_nanosecond(counters: &str) {
    let driver = Driver::load();
    for backend in kernel::backends() {
        let args = format!(
            "cost kft_culprit kft_sleeper --json --counters {counters} --backend {backend}"
        );
        let timed = timing::measure(&args, || driver.run_all(&["culprit 50", "sleep 5 100000"]));
        assert_eq!(timed.stat("multiplexed_counters"), 0, "{timed}");
        for counter in counters.split(',') {
            let [busy, asleep] = ["kft_culprit", "kft_sleeper"].map(|function| {
                let median = |metric| timed.row(function, metric).p50.unwrap();
                median(counter) / median("wall")
            });
            note(&format!(
                "{backend}: {busy:.4} {counter} per ns, {asleep:.4} asleep"
            ));
            assert!((busy - 1.0).abs() < 0.1 && asleep < 0.2, "{timed}");
        }
    }
}

#[test]
fn a_counter_that_shares_the_pmu_is_marked_in_the_saved_profile() {
    guest_only!(Arm64);
    Driver::load();
    // The kernel lowers it when it finds the emulated PMU's interrupts slow.
    let _restored = Setting::sysctl("kernel/perf_event_max_sample_rate", "100000");
    let more_than_the_pmu_has = ["cycles"; 32].join(",");
    let run = shell(&format!(
        "perf stat -a -o /dev/null -e {more_than_the_pmu_has} -- \
         $KFLAME driver {MODULE} --counters cycles,page-faults -o saved.pb.gz -- sh -c '{}' \
         && $KFLAME view saved.pb.gz -o saved.svg",
        driver::script("culprit 200")
    ));
    run.assert_exit(0);
    assert!(run.stderr.contains("`cycles` was multiplexed"), "{run}");
    assert!(run.file("saved.svg").contains("1 multiplexed counter"));

    let run = shell(&format!(
        "perf stat -a -o /dev/null -e {more_than_the_pmu_has} -- \
         $KFLAME sample --event cycles --period 10000000 -d 1 -o sampled.svg"
    ));
    run.assert_exit(0)
        .assert_says(&["`cycles` was multiplexed"]);
}

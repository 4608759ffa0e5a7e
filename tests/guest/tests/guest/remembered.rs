//! kflame's own unwinder never differs from the kernel's. Reading a report fails on any audit mismatch.

use std::time::Instant;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::known_stacks::KnownStacks;
use kflame_guest_tests::process::{Process, eventually};
use kflame_guest_tests::report::{Report, SUMMARY, Summary};
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{crowd, guest_only, kernel, load, note};

const DEPTHS: [u32; 3] = [2, 8, 32];

/// `kmem_cache_free`, callers of it near and far, and a caller of the driver.
const DISTURBED: [&str; 5] = [
    "kmem_cache_free",
    "putname",
    "do_sys_openat2",
    "udp_recvmsg",
    "vfs_write",
];

fn remembered_percent(report: &Report) -> f64 {
    100.0 * report.summary.remembered as f64 / report.summary.hits as f64
}

#[track_caller]
fn assert_fully_audited(report: &Report) {
    let summary = &report.summary;
    assert!(summary.remembered > 0, "nothing to audit in {report}");
    assert!(
        summary.audited >= summary.remembered,
        "unaudited hits in {report}"
    );
    assert_eq!(summary.lost, 0, "{report}");
}

fn is_trampoline(frame: &str) -> bool {
    let name = symbol(frame);
    let is_numbered = |rest: &str| rest.starts_with(|first: char| first.is_ascii_digit());
    name.strip_prefix("bpf_trampoline_")
        .is_some_and(is_numbered)
        || [
            "return_to_handler",
            "arch_rethook_trampoline",
            "ftrace_trampoline",
        ]
        .contains(&name)
}

#[test]
fn a_short_run_from_cold_hardly_needs_the_kernels_unwinder() {
    guest_only!();
    let reports = DEPTHS.map(|depth| {
        let args = format!("kmem_cache_free -n {depth} --audit 1");
        let report = kflame::profile(&args, "kflame-load mixed 10");
        let (percent, hits) = (remembered_percent(&report), report.summary.hits);
        note(&format!(
            "depth {depth}: {percent:.1}% of {hits} hits remembered"
        ));
        report
    });
    for report in reports {
        assert_fully_audited(&report);
        assert!(remembered_percent(&report) >= 95.0, "{report}");
    }
}

#[test]
fn other_tracers_cause_no_mismatch() {
    guest_only!();
    let driver = Driver::load();
    let truth = driver.truth(|| driver.run("chain 1"));
    let backends = kernel::backends();
    let audited = Watcher::start_all(DEPTHS.iter().rev().zip(backends.iter().cycle()).map(
        |(depth, backend)| format!("kmem_cache_free -n {depth} --audit 1 --backend {backend}"),
    ));
    let known = Watcher::start("kft_leaf");
    // Keeps hits coming at the very moments when tracers attach and detach.
    let background = Process::spawn(&["nice", "-n", "19", "kflame-load", "mixed"]);

    let workload = || {
        load::mixed(1).unwrap();
        driver.run("chain 100");
    };
    workload();
    for attach in [Tracer::kprobes, Tracer::function_graph, Tracer::trampolines] {
        let tracer = attach(&DISTURBED);
        workload();
        drop(tracer);
        workload();
    }
    drop(background);

    for report in Watcher::stop_all(audited) {
        assert_fully_audited(&report);
        let mut stacks = report.stacks.iter();
        let stray = stacks.find(|(stack, _)| stack.split(';').any(is_trampoline));
        assert_eq!(stray, None, "a trampoline in {report}");
    }
    known.stop().assert_stacks(&truth.times(700));
}

#[test]
fn samples_in_a_return_trampoline_agree_with_the_kernels_unwinder() {
    guest_only!();
    let driver = Driver::load();
    let _tracer = Tracer::function_graph(&["kft_chain_middle"]);
    let runs = Timers::start(["sample -F 3000 --audit 1".to_owned()]);
    let started = Instant::now();
    while started.elapsed().as_secs() < 4 {
        driver.run("chain 1000");
    }
    for run in runs.stop() {
        assert_eq!(run.stat("audit_mismatches"), 0, "{run}");
        assert!(run.stat("audited") > 1000, "{run}");
    }
}

#[test]
fn frames_of_varying_size_are_never_mistaken() {
    guest_only!();
    let driver = Driver::load();
    let mut watchers = Watcher::start_all(
        ["", "--audit 1", "--unwind kernel"]
            .map(|mode| format!("kft_leaf -n 4 --interval 100ms {mode}")),
    );
    for batch in 1..=3 {
        driver.run("frames 1000 8");
        driver.run("chain 1000");
        watchers
            .iter_mut()
            .for_each(|watcher| watcher.wait_for_total(2000 * batch));
    }
    let expected = driver::stacks(&[
        ("kft_frames_even;kft_variable;kft_realigned;kft_leaf", 1500),
        ("kft_frames_odd;kft_variable;kft_realigned;kft_leaf", 1500),
        (
            "kft_chain_outer;kft_chain_middle;kft_chain_inner;kft_leaf",
            3000,
        ),
    ]);
    let reports = Watcher::stop_all(watchers);
    reports
        .iter()
        .for_each(|report| report.assert_stacks(&expected));

    let [default, audited, unwound] = &reports[..] else {
        unreachable!()
    };
    assert!(
        default.summary.remembered > 2 * default.summary.audited,
        "{default}"
    );
    assert_fully_audited(audited);
    assert_eq!(unwound.summary.remembered, 0, "{unwound}");
}

#[test]
fn every_command_agrees_with_the_kernels_unwinder() {
    guest_only!();
    let doctor = kflame::run("doctor");
    let way = doctor.stdout.lines().find(|it| it.contains("unwinder"));
    assert!(
        way.is_some_and(|it| it.contains("kflame's own")),
        "{doctor}"
    );

    let driver = Driver::load();
    let commands = [
        "callers tp:sched:sched_switch tp:kft_message",
        "callers vfs_write --where '$retval > 0'",
        "callers kft_leaf --through-work",
        "sample",
        "sample --event context-switches",
        "cost kft_write kft_leaf --metric wall",
    ];
    let runs = Timers::start(commands.map(|it| format!("{it} --audit 1")));
    let events = format!("events kft_leaf --stack --audit 1 --summary {SUMMARY}");
    let events = kflame::attach(&events);
    crowd::run(5, || {
        driver.run_all(&["chain", "message", "frames 4 8", "irq", "work"])
    });
    events.signal(libc::SIGINT);
    let runs = runs.stop().into_iter().map(|it| it.run);
    for run in runs.chain([events.wait()]) {
        let summary: Summary = run.json(SUMMARY);
        assert_eq!(summary.audit_mismatches, 0, "{}", run.stderr);
        assert!(summary.audited >= 30, "{summary:?} after {}", run.stderr);
    }
}

#[test]
fn a_full_table_is_emptied_and_no_hit_goes_astray() {
    guest_only!();
    const STACKS: u64 = 20_000;
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf --audit 16");
    let table = KnownStacks::of(&watcher.process);
    // A stack is remembered at its third hit.
    driver.run(&format!("spread {} {STACKS}", 4 * STACKS));
    let (first, mut chains) = (table.counters(), 0);
    let was_emptied = eventually(|| {
        driver.run("chain 1000");
        chains += 1000;
        table.counters() != first
    });
    assert!(was_emptied, "the table still starts with the first stacks");
    driver.run(&format!("spread {} {STACKS}", 2 * STACKS));

    let report = watcher.stop();
    let spread = report.stacks.avoiding("kft_chain_outer");
    assert_eq!(report.summary.counted, 6 * STACKS + chains, "{report}");
    assert!(spread.iter().all(|(_, hits)| hits == 6), "{report}");
}

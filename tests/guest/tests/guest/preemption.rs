//! Counts and stacks stay exact, with default flags, while tasks take the CPUs from one another.

use kflame_guest_tests::crowd::{self, getppid};
use kflame_guest_tests::driver::{self, CHAIN, Driver, MODULE};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::platform::pick;
use kflame_guest_tests::report::Report;
use kflame_guest_tests::stacks::{Stacks, assert_no_tracing_frames};
use kflame_guest_tests::timing::{self, Timers};
use kflame_guest_tests::{events, guest_only, kernel};

const GETPPID: &str = pick("__do_sys_getppid", "__arm64_sys_getppid");

/// ftrace's stack for one call, as if there had been `calls`.
fn truth(ftrace: Ftrace, call: impl Fn(), calls: u64) -> Stacks {
    call();
    let one = ftrace.stop();
    assert_eq!(one.total(), 1, "{one:?}");
    one.times(calls)
}

#[track_caller]
fn assert_exact(report: &Report, expected: &Stacks) {
    report.assert_stacks(expected);
    let summary = &report.summary;
    assert_eq!(
        (summary.missed.unwrap_or(0), summary.helper_misses),
        (0, 0),
        "{report}"
    );
}

#[test]
fn callers_counts_every_call_of_a_function() {
    guest_only!();
    for flags in ["", "--unwind kernel", "--where '$retval >= 0'"] {
        let watcher = Watcher::start(&format!("{GETPPID} {flags}"));
        let calls = crowd::run(3000, getppid);
        let report = watcher.stop();
        assert_exact(
            &report,
            &truth(Ftrace::functions(&[GETPPID]), getppid, calls),
        );
        assert_eq!(report.summary.missed, Some(0), "{report}");
    }
}

#[test]
fn callers_counts_every_hit_of_a_tracepoint() {
    guest_only!();
    let driver = Driver::load();
    let message = || driver.run("message");
    // By its arguments, and by its record.
    let watchers = Watcher::start_all(["tp:kft_message", "tp:kft_message --where 'wide > 0'"]);
    let calls = crowd::run(1000, message);
    let reports = Watcher::stop_all(watchers);
    let expected = truth(
        Ftrace::tracepoint("kflame_test/kft_message"),
        message,
        calls,
    );
    reports
        .iter()
        .for_each(|report| assert_exact(report, &expected));
}

#[test]
fn callers_counts_every_system_call_event() {
    guest_only!();
    let by_number = format!(
        "tp:raw_syscalls:sys_enter --where 'id == {}'",
        libc::SYS_getppid
    );
    let targets = [
        &by_number,
        "tp:syscalls:sys_enter_getppid",
        "tp:syscalls:sys_exit_getppid --where 'ret > 0'",
    ];
    // On arm64 kflame starts a shell, which asks for its parent too.
    let watchers = Watcher::start_all(targets.map(|it| format!("{it} -p {}", std::process::id())));
    let calls = crowd::run(2000, getppid);
    let reports = Watcher::stop_all(watchers);
    for (report, end) in reports.iter().zip(["enter", "enter", "exit"]) {
        let ftrace = Ftrace::tracepoint(&format!("syscalls/sys_{end}_getppid"));
        assert_exact(report, &truth(ftrace, getppid, calls));
    }
}

#[test]
fn events_prints_every_hit() {
    guest_only!();
    let mut calls = 0;
    let targets = format!("{GETPPID} tp:syscalls:sys_enter_getppid --show $cpu");
    let stream = events::during(&targets, || calls = crowd::run(500, getppid));
    assert_eq!(stream.events().count() as u64, 2 * calls);
}

#[test]
fn syscalls_pairs_every_entry_with_its_own_exit() {
    guest_only!();
    let args = format!("syscalls -e getppid,fsync -p {}", std::process::id());
    let process = kflame::attach(&args);
    let calls = crowd::run(1000, || {
        getppid();
        // SAFETY: it takes no pointers.
        unsafe { libc::fsync(-1) };
    });
    let run = process.stop_by(libc::SIGINT);
    let count = |call: &str, result: &str| {
        let lines = run.stdout.lines();
        lines
            .filter(|it| it.contains(call) && it.contains(result))
            .count() as u64
    };
    let parent = format!("= {} ", std::os::unix::process::parent_id());
    let found = [
        count("getppid()", &parent),
        count("fsync(-1)", "= -1 EBADF"),
        count("", ""),
    ];
    assert_eq!(found, [calls, calls, 2 * calls], "{}", run.stderr);
}

#[test]
fn cost_times_every_call_and_draws_no_tracing_frame() {
    guest_only!();
    let timers =
        Timers::start(["calls", "sleep"].map(|it| format!("cost {GETPPID} --json --metric {it}")));
    let calls = crowd::run(2000, getppid);
    let all = timers.stop();
    all[0].assert_same(
        &all[0].stacks,
        &truth(Ftrace::functions(&[GETPPID]), getppid, calls),
    );
    for timed in &all {
        let row = timed.row(GETPPID, "wall");
        // Every call has finished, and has the time that the picture gives it.
        let finished = row.mean.expect("a mean") * calls as f64;
        assert!((finished - row.total).abs() < row.total / 1000.0, "{timed}");
        assert_eq!((row.calls, timed.stat("missed")), (calls, 0), "{timed}");
        assert_no_tracing_frames(&timed.stacks);
    }
    let sleeps = &all[1].stacks;
    assert_eq!(sleeps.total() > 0, kernel::preempts(), "{}", all[1]);
    assert!(
        sleeps
            .iter()
            .all(|(stack, _)| stack.matches(GETPPID).count() == 1),
        "{}",
        all[1]
    );
}

#[test]
fn driver_times_every_call_under_its_own_path() {
    guest_only!();
    let driver = Driver::load();
    let chain = || driver.run("chain");
    let path: Vec<_> = ["kft_write"].into_iter().chain(CHAIN.split(';')).collect();
    let ftrace = Ftrace::functions(&path);
    chain();
    let once = ftrace.stop();

    let mut calls = 0;
    let args = format!("driver {MODULE} --metric calls -o wall.pb.gz");
    let timed = timing::measure(&args, || calls = crowd::run(300, chain));
    let expected = once
        .iter()
        .map(|(stack, _)| (stack.to_owned(), calls))
        .collect();
    timed.assert_same(&timed.stacks.avoiding("kft_find_command"), &expected);
    assert_eq!(timed.stat("missed"), 0, "{timed}");

    let saved = timed.run.path("wall.pb.gz");
    let wall = kflame::run(&format!("view {} --metric wall -o -", saved.display()));
    let wall = Stacks::parse(&wall.assert_exit(0).stdout);
    assert_no_tracing_frames(&wall);
    for (stack, _) in wall.avoiding("kft_find_command").iter() {
        let own = stack.split(';').filter(|it| it.starts_with("kft_"));
        let own = Vec::from_iter(own).join(";");
        assert!(
            driver::in_module(&path.join(";")).starts_with(&own),
            "out of order: {stack}"
        );
    }
}

#[test]
fn only_command_follows_every_child() {
    guest_only!();
    let report = kflame::profile(
        &format!("{GETPPID} --only-command"),
        "exec kflame-load forks 60",
    );
    let children: u64 = report.run.stdout.trim().parse().expect("a number");
    // The shell asks for its parent too.
    let by_shell = kflame::profile(&format!("{GETPPID} --only-command"), "exec true")
        .summary
        .hits;
    assert_eq!(
        (report.summary.counted, report.summary.helper_misses),
        (children + by_shell, 0),
        "{report}"
    );
}

#[test]
fn through_work_finds_every_queuer() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf --through-work");
    let calls = crowd::run(150, || driver.run("work"));
    let report = watcher.stop();
    let queued = report.stacks.through("kft_run_work").through("kft_in_work");
    assert_eq!(
        [queued.total(), report.summary.hits],
        [calls; 2],
        "{report}"
    );
    assert_no_tracing_frames(&report.stacks);
}

#[test]
fn missed_is_the_number_of_calls_that_broke_into_a_probe() {
    guest_only!(X86);
    let driver = Driver::load();
    for command in [
        "callers kft_leaf",
        "callers kft_leaf --where '$pid > 0'",
        "cost kft_leaf",
    ] {
        let before = driver.leaf_calls();
        let timed = timing::measure(command, || driver.run("collide 60"));
        let (counted, missed) = (timed.stat("counted"), timed.stat("missed"));
        assert!(missed > 0, "no interrupt broke into a probe of {timed}");
        assert_eq!(counted + missed, driver.leaf_calls() - before, "{timed}");
        assert!(!timed.run.says("--backend"), "{timed}");
        assert_no_tracing_frames(&timed.stacks);
    }
}

/// fentry loses calls here, and is allowed to since it was asked for.
#[test]
fn fentry_harms_neither_the_stacks_nor_the_unwinder() {
    guest_only!(Fentry);
    let driver = Driver::load();
    let functions = ["kft_leaf", "kft_chain_inner", GETPPID];
    let work = || {
        driver.run("chain");
        getppid();
    };
    let ftrace = Ftrace::functions(&functions);
    work();
    let known = ftrace.stop();

    let watcher = Watcher::start(&format!(
        "{} --backend fentry --unwind kernel",
        functions.join(" ")
    ));
    let calls = crowd::run(600, work);
    let report = watcher.stop();
    let names = |stacks: &Stacks| Vec::from_iter(stacks.iter().map(|(stack, _)| stack.to_owned()));
    assert_eq!(names(&report.stacks), names(&known), "{report}");
    let summary = &report.summary;
    assert_eq!(
        summary.hits + summary.missed.expect("a count"),
        3 * calls,
        "{report}"
    );
    report
        .run
        .assert_says(&["not exact", "leave --backend out"]);
    kernel::assert_perf_unwinds();
}

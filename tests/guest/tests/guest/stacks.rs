//! Stacks and counts equal ftrace's, by every backend and transport.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kernel;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::report::Report;
use kflame_guest_tests::stacks::{Stacks, without_offset};
use kflame_guest_tests::{guest_only, load};

/// Runs `workload` under one kflame for each backend and transport, all at once.
fn watch_every_way<T>(args: &str, workload: impl FnOnce() -> T) -> (T, Vec<Report>) {
    let ways = kernel::backends_and_transports();
    let watchers =
        Watcher::start_all(ways.iter().map(|(backend, transport)| {
            format!("{args} --backend {backend} --transport {transport}")
        }));
    let result = workload();
    let reports = Watcher::stop_all(watchers);
    for (report, way) in reports.iter().zip(ways) {
        let summary = &report.summary;
        assert_eq!(
            (summary.backend.as_str(), summary.transport.as_str()),
            way,
            "{report}"
        );
    }
    (result, reports)
}

#[test]
fn tpm_transmit_equals_ftrace() {
    guest_only!(Tpm);
    let (truth, reports) = watch_every_way("tpm_transmit", || {
        let ftrace = Ftrace::functions(&["tpm_transmit"]);
        load::tpm(4).unwrap();
        ftrace.stop()
    });
    // The hwrng thread also calls while only some of the tracers are attached.
    let expected = truth.avoiding("hwrng_fillfn").cut(32);
    for report in reports {
        report.assert_same(&report.stacks.avoiding("hwrng_fillfn"), &expected);
    }
}

#[test]
fn a_module_function_equals_ftrace_in_every_context() {
    guest_only!();
    let driver = Driver::load();
    let commands = [
        "chain 30",
        "recurse 20 1",
        "recurse 20 2",
        "recurse 20 12",
        "recurse 10 40",
        "sleep 10 500",
        "timer 20",
        "irq 20",
        "work 20",
        "frames 64 8",
        "spread 60 20",
    ];
    let (truth, reports) =
        watch_every_way("kft_leaf", || driver.truth(|| driver.run_all(&commands)));
    for report in reports {
        report.assert_stacks(&truth.cut(32));
        assert_eq!(report.summary.missed.unwrap_or(0), 0, "{report}");
    }
}

/// A function's only hook is called by another path than one of several.
#[test]
fn each_backend_is_right_as_the_only_tracer() {
    guest_only!();
    let driver = Driver::load();
    let workload = || driver.run_all(&["chain 50", "recurse 50 5", "work 20", "frames 100 5"]);
    let truth = driver.truth(workload);
    for backend in kernel::backends() {
        let watcher = Watcher::start(&format!("kft_leaf --backend {backend}"));
        workload();
        let report = watcher.stop();
        report.assert_stacks(&truth);
        assert_eq!(
            report.summary.transport, "counts",
            "the default transport: {report}"
        );
    }
}

#[test]
fn depth_keeps_the_innermost_frames() {
    guest_only!();
    let driver = Driver::load();
    let ways = [(1, "counts"), (3, "rows"), (8, "counts")];
    let watchers = Watcher::start_all(
        ways.map(|(depth, transport)| format!("kft_leaf -n {depth} --transport {transport}")),
    );
    let truth = driver.truth(|| {
        driver.run_all(&[
            "chain 10",
            "recurse 10 2",
            "recurse 10 9",
            "recurse 10 20",
            "work 10",
        ])
    });
    for (report, (depth, _)) in Watcher::stop_all(watchers).iter().zip(ways) {
        report.assert_stacks(&truth.cut(depth));
    }
}

#[test]
fn recursion_past_the_kernels_limit_is_cut() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::for_each_transport("kft_leaf -n 127");
    let whole = driver.truth(|| driver.run("recurse 5 60"));
    driver.run("recurse 7 150");
    let cut = driver::stacks(&[(&("kft_recurse;".repeat(119) + "kft_leaf"), 7)]);
    for report in Watcher::stop_all(watchers) {
        report.assert_same(&report.stacks.through("kft_write"), &whole);
        // The probe's own frames take a few of the 127 that the kernel unwinds.
        let deep = report.stacks.avoiding("kft_write");
        report.assert_same(&deep.cut(120), &cut);
        report.assert_same(&deep, &deep.cut(127));
    }
}

#[test]
fn offsets_are_ftraces_call_sites() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::for_each_transport("kft_leaf --offsets");
    let ftrace = Ftrace::functions(&["kft_leaf"]);
    driver.run("chain 5");
    driver.run("recurse 6 3");
    let truth = ftrace.stop_with_offsets();
    // The innermost offset is no call site, and depends on the kind of hook.
    let call_sites = |stacks: &Stacks| {
        stacks.map(|stack| match stack.rsplit_once(';') {
            Some((callers, hooked)) => format!("{callers};{}", without_offset(hooked)),
            None => stack.to_owned(),
        })
    };
    for report in Watcher::stop_all(watchers) {
        report.assert_same(&call_sites(&report.stacks), &call_sites(&truth));
    }
}

//! A tracepoint's stacks start at the function that holds it.

use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::{guest_only, load};

use crate::targets::assert_refused_as_unsafe;

/// One kflame sees `workload` alone, beside ftrace and a second kflame, and alone again. With more
/// than one probe, the kernel calls each from an extra frame.
fn assert_equals_ftrace(event: &str, target: &str, workload: fn()) {
    let first = Watcher::start(target);
    workload();

    let second = Watcher::start(&format!("{target} --transport rows"));
    let ftrace = Ftrace::tracepoint(event);
    workload();
    let truth = ftrace.stop().cut(32);
    second.stop().assert_stacks(&truth);

    workload();
    let report = first.stop();
    report.assert_stacks(&truth.times(3));
    assert_eq!(report.summary.backend, "tracepoint", "{report}");
}

#[test]
fn net_dev_queue_equals_ftrace() {
    guest_only!();
    assert_equals_ftrace("net/net_dev_queue", "tp:net_dev_queue", || {
        load::udp(50).unwrap()
    });
}

#[test]
fn a_system_call_event_equals_ftrace() {
    guest_only!();
    assert_equals_ftrace(
        "syscalls/sys_enter_getsid",
        "tp:syscalls:sys_enter_getsid",
        || {
            for _ in 0..50 {
                // SAFETY: neither call takes a pointer. The second is there not to be counted.
                unsafe { (libc::getsid(0), libc::getpgid(0)) };
            }
        },
    );
}

#[test]
fn an_unsafe_tracepoint_is_refused_with_the_reason() {
    guest_only!();
    assert_refused_as_unsafe("tp:lock:contention_end", "contention_end");
}

#[test]
fn a_glob_skips_unsafe_tracepoints() {
    guest_only!();
    // The second target keeps the run alive on kernels where no lock event is safe.
    let report = Watcher::start("tp:lock:* tp:net_dev_queue").stop();
    report.run.assert_says(&["skips", "contention_end"]);
    let mut targets = report.summary.targets.iter();
    assert!(
        !targets.any(|target| target.name.contains("contention_end")),
        "{report}"
    );
}

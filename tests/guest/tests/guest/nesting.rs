//! Hooks that fire while one of kflame's own programs runs, or inside the kernel's unwinder.

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::platform::pick;
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::{guest_only, kernel, kflame};

/// The programs reach these when they read and name frames.
const USED_BY_PROGRAMS: &str = "copy_from_kernel_nofault sprint_backtrace kallsyms_lookup_buildid";

fn is_unwinder(frame: &str) -> bool {
    let prefixes = [
        "unwind_next_frame",
        "__unwind_start",
        "bpf_get_stack",
        "bpf_prog_",
        "__bpf_prog_e",
    ];
    prefixes.iter().any(|prefix| frame.starts_with(prefix))
}

#[test]
fn calls_by_kflames_own_programs_are_missed_and_not_counted() {
    guest_only!(Fentry);
    let _driver = Driver::load();
    for transport in kernel::TRANSPORTS {
        let args = format!("kft_leaf {USED_BY_PROGRAMS} --backend fentry --transport {transport}");
        let report = kflame::profile(&args, &driver::script("chain 50"));
        report.assert_same(
            &report.stacks.through("kft_leaf").cut(5),
            &driver::stacks(&[(CHAIN, 50)]),
        );
        assert!(report.summary.missed > Some(0), "{report}");
    }
}

#[test]
fn a_function_that_takes_stack_traces_appears_once() {
    guest_only!();
    const TARGET: &str = "stack_trace_save_tsk";
    let args = format!("{TARGET} -n 4");
    let report = kflame::profile(&args, "cat /proc/self/stack");
    assert_eq!(report.stacks.total(), 1, "{report}");
    let (stack, _) = report.stacks.iter().next().unwrap();
    let frames: Vec<&str> = stack.split(';').map(symbol).collect();
    assert!(
        matches!(
            frames[..],
            [_, "proc_single_show", "proc_pid_stack", TARGET]
        ),
        "{stack} from {report}"
    );
}

#[test]
fn a_tick_inside_a_probe_shows_no_unwinder_frames() {
    guest_only!(Fentry);
    const TICK: &str = "update_process_times";
    // A few frames past the interrupt's own.
    let depth = pick(10, 16);
    let report = kflame::profile(
        &format!("vfs_read {TICK} -n {depth} --unwind kernel --backend fentry"),
        "dd if=/dev/zero of=/dev/null bs=1 count=20000",
    );
    let mut stacks = report.stacks.iter();
    let stray = stacks.find(|(stack, _)| stack.split(';').any(is_unwinder));
    assert_eq!(stray, None, "the unwinder in {report}");
    assert!(report.counted_for("vfs_read") >= 20_000, "{report}");
    let ticks_in_reads = report.stacks.through(TICK).through("vfs_read").total();
    assert!(ticks_in_reads > 0, "no tick broke into a read in {report}");
}

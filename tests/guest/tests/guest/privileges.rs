//! Running with capabilities in place of root.

use kflame_guest_tests::kernel::Setting;
use kflame_guest_tests::platform::ARM64;
use kflame_guest_tests::process::{Process, shell};
use kflame_guest_tests::report::Report;
use kflame_guest_tests::{guest_only, kflame};

const USER: &str = "setpriv --reuid=1000 --regid=1000 --clear-groups";
const SETCAP: &str = "setcap cap_bpf,cap_perfmon,cap_syslog=ep kflame";

#[test]
fn file_capabilities_trace_and_stay_with_kflame() {
    guest_only!();
    let run = shell(&format!(
        "chmod 777 . && cp {} kflame && {SETCAP} && \
         SUDO_UID=7 SUDO_GID=7 {USER} ./kflame {} -- /bin/grep CapPrm /proc/self/status && \
         stat -c 'owner %u' out.folded",
        kflame::binary(),
        kflame::callers("tp:sched_process_exit --only-command"),
    ));
    run.assert_exit(0);
    assert_eq!(run.stdout, "CapPrm:\t0000000000000000\nowner 1000\n");
    assert_eq!(Report::read(run).counted_for("tp:sched_process_exit"), 1);
}

#[test]
fn the_main_jobs_run_with_three_capabilities() {
    guest_only!();
    // For kprobes, which are all that arm64's 6.1 has.
    let _allowed = ARM64.then(|| Setting::sysctl("kernel/perf_event_paranoid", "2"));
    let five_reads = "-- dd if=/dev/zero of=/dev/null count=5 status=none";
    let run = shell(&format!(
        "chmod 777 . && cp {} kflame && {SETCAP} && k() {{ {USER} ./kflame \"$@\"; }} && k doctor && \
         k callers read_zero -n 2 {five_reads} > callers && \
         k cost read_zero --json {five_reads} > cost && \
         k events read_zero {five_reads} > events && \
         k syscalls -e write {five_reads} > syscalls",
        kflame::binary(),
    ));
    run.assert_exit(0);
    assert_eq!(run.file("callers"), "vfs_read;read_zero 5\n");
    assert!(run.file("cost").contains(r#""calls":5,"#), "{run}");
    for lines in ["events", "syscalls"] {
        assert_eq!(run.file(lines).lines().count(), 5, "{run}");
    }
}

#[test]
fn perf_follows_the_command_of_a_kflame_with_capabilities() {
    guest_only!();
    let _allowed = Setting::sysctl("kernel/perf_event_paranoid", "2");
    let record = "branches record --source timer --user-only -o trace -- \
                  sh -c 'grep CapPrm /proc/self/status; \
                  printf spinner > /proc/self/comm; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'";
    let ambient = "--inh-caps=+perfmon --ambient-caps=+perfmon";
    for (grant, permitted) in [
        (format!("{SETCAP} && {USER}"), 0_u64),
        (format!("{USER} {ambient}"), 1 << 38),
    ] {
        let run = shell(&format!(
            "chmod 777 . && cp {} kflame && export HOME=$PWD && {grant} ./kflame {record} && \
             perf script -f -F comm -i trace > comms",
            kflame::binary(),
        ));
        run.assert_exit(0);
        assert_eq!(run.stdout, format!("CapPrm:\t{permitted:016x}\n"));
        assert!(run.file("comms").contains("spinner"), "{run}");
    }
}

#[test]
fn what_is_missing_is_named() {
    guest_only!();
    let with = |held: &str, args: &str| {
        let binary = kflame::binary();
        let line = format!("{USER} --inh-caps={held} --ambient-caps={held} {binary} {args}");
        Process::spawn(&Vec::from_iter(line.split(' '))).wait()
    };
    let doctor = with("+bpf", "doctor");
    doctor.assert_exit(1);
    for phrase in ["lacks CAP_PERFMON,", "without CAP_SYSLOG", "sudo setcap"] {
        assert!(doctor.stdout.contains(phrase), "{doctor}");
    }
    with("+bpf,+perfmon,+syslog", "bpf list")
        .assert_exit(1)
        .assert_says(&["CAP_SYS_ADMIN"]);
}

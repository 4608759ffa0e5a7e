//! `branches record --snapshot-on`: for real with perf's overwrite mode on a timer, and on made-up PT.

use std::fs;
use std::os::unix::fs::MetadataExt;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::run_under;
use kflame_guest_tests::process::{Finished, shell};
use tempfile::TempDir;

const RECORD: &str = "branches record --source timer --user-only -o trace";
const STAND_IN: &str = include_str!("../../../../crates/kflame/tests/stand_in_perf.sh");

/// Keeps the CPU busy under a name, for long enough to fill a small buffer several times.
fn spin(name: &str) -> String {
    format!("printf {name} > /proc/self/comm; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done")
}

/// `decoy` must not fire the trigger, and `culprit` must.
fn snapshot(args: &str, decoy: &str, culprit: &str) -> Finished {
    let (decoy, culprit) = (driver::script(decoy), driver::script(culprit));
    let (long_ago, lately) = (spin("long_ago"), spin("lately"));
    let script = format!("{long_ago}; {decoy}; {lately}; {culprit}; read line < idle");
    let script = format!("mkfifo idle; {script}");
    let command = ["taskset", "-c", "0", "sh", "-c", &script];
    let run = run_under(&[], &format!("{RECORD} {args}"), &command);
    run.assert_exit(0)
        .assert_says(&["recording stopped within"]);
    run
}

/// The times of the samples under a name, in what `perf script` printed.
fn times(script: &Finished, name: &str) -> Vec<f64> {
    let lines = script.assert_exit(0).stdout.lines();
    let time = |line: &str| {
        line.trim()
            .strip_prefix(name)?
            .trim_matches([' ', ':'])
            .parse()
            .ok()
    };
    lines.filter_map(time).collect()
}

fn trigger_time(run: &Finished) -> f64 {
    let (_, rest) = run.stderr.split_once("triggered at ").expect("a time");
    rest[..rest.find(':').expect("a cause")]
        .parse()
        .expect("seconds")
}

#[test]
fn a_snapshot_holds_the_moments_before_the_hit_and_not_the_long_past() {
    guest_only!();
    Driver::load();
    let args = "--buffer 8K --snapshot-on kft_run_sleep --where 'arg1 == 77'";
    let run = snapshot(args, "sleep 1 76", "sleep 1 77");
    let trace = run.path("trace");
    let script = shell(&format!("perf script -F comm,time -i {}", trace.display()));
    let fired = trigger_time(&run);
    let before = times(&script, "lately")
        .into_iter()
        .filter(|&it| it < fired);
    assert!(before.count() >= 20, "{run}");
    assert_eq!(times(&script, "long_ago"), [0.0; 0], "{run}");
}

/// Runs `kflame branches record ARGS` under sudo, where sysfs shows Intel PT and `perf` is a script.
fn on_made_up_pt(perf: &str, args: &str, command: &[&str]) -> (Finished, TempDir) {
    let home = TempDir::new().unwrap();
    let unit = home.path().join("bus/event_source/devices/intel_pt");
    fs::create_dir_all(&unit).unwrap();
    fs::write(unit.join("type"), "8").unwrap();
    fs::write(home.path().join("recording"), b"PERFILE2\x10\0\0\0\0\0\0\0").unwrap();
    crate::install(home.path().join("perf"), perf.as_bytes());

    let (folder, path) = (home.path().display(), std::env::var("PATH").unwrap());
    let variables = [
        format!("HOME={folder}"),
        format!("SYSFS_PATH={folder}"),
        format!("PATH={folder}:{path}"),
        format!("REAL_PERF={}", shell("command -v perf").stdout.trim()),
    ];
    let mut sudo = vec!["env", "SUDO_UID=1234", "SUDO_GID=1234"];
    sudo.extend(variables.iter().map(String::as_str));
    let run = run_under(&sudo, &format!("branches record -o trace {args}"), command);
    run.assert_says(&["chose pt"]);
    (run, home)
}

#[test]
fn a_slow_call_freezes_a_hardware_trace_before_perf_saves_it() {
    guest_only!(X86);
    Driver::load();
    let args = "--all --snapshot-on kft_run_sleep --slower-than 400ms";
    let command = ["sh", "-c", &driver::script("sleep 1 450000")];
    let (run, home) = on_made_up_pt(STAND_IN, args, &command);
    run.assert_exit(0).assert_says(&["kft_run_sleep", " took "]);
    let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
    assert!(read("options").contains("intel_pt// --snapshot=e --kcore --all-cpus"));
    assert_eq!(read("orders"), "ping\ndisable\nstop\n");
}

#[test]
fn a_trigger_that_never_fires_writes_nothing() {
    guest_only!();
    Driver::load();
    let args = "--snapshot-on kft_run_sleep --slower-than 1m";
    let command = ["sh", "-c", &driver::script("sleep 1 10")];
    let (run, _) = on_made_up_pt(STAND_IN, args, &command);
    run.assert_exit(125)
        .assert_says(&["never fired", "1 call timed"]);
    assert!(!run.path("trace").exists());
}

#[test]
fn the_kernels_code_is_saved_for_the_caller_of_sudo() {
    guest_only!(X86);
    let with_a_timer =
        "#!/bin/bash\nSYSFS_PATH=/sys exec $REAL_PERF ${@/intel_pt/cpu-clock} -BN --synth=no\n";
    let (run, _) = on_made_up_pt(with_a_timer, "--cpu 0 --kernel-only -d 10ms", &[]);
    run.assert_exit(0);
    for file in ["trace/data", "trace/kcore_dir/kcore"] {
        let found = fs::metadata(run.path(file)).unwrap();
        assert!(found.uid() == 1234 && found.len() > 0, "{file} of {run}");
    }
}

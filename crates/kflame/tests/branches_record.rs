//! `branches record` on made-up hardware, with a stand-in for perf. Nothing here is traced by perf.

mod common;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use common::{Folder, KFLAME, kflame};

type Unit = &'static [(&'static str, &'static str)];

const PT: Unit = &[("intel_pt/type", "8"), ("intel_pt/format/tsc", "config:10")];
const BTS: Unit = &[("intel_bts/type", "7")];
const AMD: Unit = &[("cpu/type", "4"), ("cpu/caps/branches", "16")];
const INTEL: Unit = &[
    ("cpu/type", "4"),
    ("cpu/caps/branches", "32"),
    ("cpu/caps/pmu_name", "skylake"),
];
const ZEN3: Unit = &[
    ("cpu/type", "4"),
    ("cpu/caps/branches", "16"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/events/branch-brs", "event=0xc4"),
];

impl Folder {
    /// The sysfs of a machine with these units, and an earlier output.
    fn machine(units: &[Unit]) -> Self {
        let machine = Self::with(&[]);
        for (file, text) in units.concat() {
            machine.write(&format!("sys/bus/event_source/devices/{file}"), text);
        }
        machine.write("sys/devices/system/cpu/online", "0-3\n");
        machine.write("out/trace", "earlier");
        // Pipe mode: a header, a trace of 8 bytes, and the kernel's word that its buffer was full.
        let words: [u64; 13] = [
            u64::from_le_bytes(*b"PERFILE2"),
            16,
            71 | 48 << 48,
            8,
            0,
            0,
            0,
            0,
            0,
            11 | 32 << 48,
            0,
            8,
            1,
        ];
        machine.write("recording", words.map(u64::to_le_bytes).concat());
        fs::create_dir(machine.path("bin")).unwrap();
        let stand_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand_in_perf.sh");
        symlink(stand_in, machine.path("bin/perf")).unwrap();
        machine
    }

    fn record(&self, args: &str) -> Command {
        let path = env::var("PATH").unwrap();
        let mut perfs = env::split_paths(&path).map(|folder| folder.join("perf"));
        let real_perf = perfs.find(|perf| perf.is_file());
        let mut command = self.command(&format!("branches record -o out/trace {args}"));
        command
            .env("HOME", self.0.path())
            .env("SYSFS_PATH", self.path("sys"))
            .env("REAL_PERF", real_perf.expect("these tests need perf"))
            .env("PATH", format!("{}:{path}", self.path("bin").display()));
        command
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(fs::read(self.path("out/trace")).unwrap(), b"earlier");
        assert_eq!(fs::read_dir(self.path("out")).unwrap().count(), 1);
    }
}

#[track_caller]
fn assert_ends(command: &mut Command, code: i32, phrases: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{command:?}: {stderr}");
    for phrase in phrases {
        assert!(stderr.contains(phrase), "no `{phrase}` in: {stderr}");
    }
}

#[test]
fn each_machine_gets_its_best_source_with_options_that_perf_parses() {
    let cases: [(&[Unit], &str, &str, &[&str]); 7] = [
        (
            &[PT, BTS, INTEL],
            "--cpu 1-2 --kernel-only --buffer 5M -d 1ms",
            "chose pt",
            &["intel_pt//k ", "--mmap-pages=,2048 ", "--cpu=1-2 "],
        ),
        (
            &[BTS, INTEL],
            "--user-only -- true",
            "chose bts",
            &["intel_bts//u --per-thread ", "--pid="],
        ),
        (
            &[BTS, INTEL],
            "--all --user-only --buffer 64K -- true",
            "not bts: it can only follow",
            &["cycles//u ", "=any,save_type ", "pages=16 ", "--all-cpus"],
        ),
        (&[AMD], "-F 50 -- true", "chose lbr", &["--freq=50 "]),
        (
            &[ZEN3],
            "--user-only -- true",
            "chose lbr",
            &["cpu/branch-brs/u --count=1000003 --branch-filter=any "],
        ),
        (
            &[INTEL],
            "--source lbr-calls -- true",
            "by lbr-calls",
            &["--call-graph=lbr"],
        ),
        (
            &[],
            "--source timer --user-only -- true",
            "by timer",
            &["cpu-clock//u ", "--user-callchains "],
        ),
    ];
    for (units, args, said, expected) in cases {
        let machine = Folder::machine(units);
        assert_ends(&mut machine.record(args), 0, &[said]);
        let options = machine.read("options");
        for option in expected {
            assert!(options.contains(option), "no `{option}` in {options}");
        }
    }
}

#[test]
fn a_recording_replaces_the_last_and_reports_its_gaps_and_the_status() {
    let machine = Folder::machine(&[PT]);
    let mut command = machine.record("--user-only -- sh -c");
    assert_ends(command.arg("exit 7"), 7, &["8 bytes of trace", "1 gap"]);
    let read = |name| fs::read(machine.path(name)).unwrap();
    assert_eq!(read("out/trace"), read("recording"));
    assert_eq!(fs::read_dir(machine.path("out")).unwrap().count(), 1);
}

#[test]
fn the_process_that_perf_waits_on_has_none_of_kflames_descriptors() {
    let machine = Folder::machine(&[PT]);
    let mut command = machine.record("--user-only -- sh -c");
    assert_ends(
        command.arg("readlink /proc/$$/fd/* | cat > inherited"),
        0,
        &[],
    );
    let (held, inherited) = (machine.read("held"), machine.read("inherited"));
    let more = Vec::from_iter(held.lines().filter(|it| !inherited.contains(it)));
    assert!(
        matches!(more[..], [only] if only.starts_with("socket:")),
        "{held}"
    );
}

#[test]
fn what_cannot_be_recorded_is_refused_with_the_reason() {
    let machine = Folder::machine(&[BTS, AMD]);
    for (args, code, phrase) in [
        ("--source pt -d 1", 1, "no Intel PT\n  --source lbr can"),
        ("--source lbr-calls -- true", 125, "no Intel LBR"),
        ("--source bts --cpu 0", 2, "only follow a COMMAND"),
        ("--source bts -F 9 -- true", 125, "no --frequency"),
        ("--source step --kernel-only -- true", 125, "only user"),
        ("--source step --buffer 1M -- true", 125, "no buffer"),
        ("--source step --snapshot-on x -- true", 125, "no buffer"),
        ("--cpu 2-4000000000", 2, "CPU 4: it is not online"),
        ("--cpu 3-1", 2, "0-3,8"),
        ("--slower-than 1ms", 2, "--snapshot-on"),
        ("-- no-such-command-anywhere", 127, "no such command"),
    ] {
        assert_ends(&mut machine.record(args), code, &[phrase]);
        machine.assert_untouched();
    }
    let mut without_perf = machine.record("--source lbr -d 1");
    assert_ends(without_perf.env("PATH", "/none"), 1, &["linux-perf"]);
    let phrases = ["not pt", "not step", "--source timer"];
    assert_ends(&mut Folder::machine(&[]).record("-d 1"), 1, &phrases);
}

#[test]
fn when_perf_fails_the_earlier_output_stays() {
    let machine = Folder::machine(&[PT]);
    let mut command = machine.record("-- touch ran");
    let phrases = ["did not start", "perf: device is busy"];
    assert_ends(command.env("REFUSAL", "device is busy"), 125, &phrases);
    assert!(!machine.path("ran").exists());
    machine.assert_untouched();

    machine.write("recording", "");
    assert_ends(&mut machine.record("-- true"), 125, &["no recording"]);
    machine.assert_untouched();
}

#[test]
fn only_a_folder_that_is_a_recording_is_replaced() {
    let machine = Folder::machine(&[PT]);
    fs::remove_file(machine.path("out/trace")).unwrap();
    machine.write("out/trace/kcore_dir/kcore", "");
    machine.write("out/trace/data", "hi");
    assert_ends(&mut machine.record("-- true"), 125, &["is a directory"]);
    machine.write("out/trace/data", "PERFILE2");
    for stranger in ["out/trace/notes", "out/trace/kcore_dir/vmlinux"] {
        machine.write(stranger, "");
        assert_ends(&mut machine.record("-- true"), 125, &["is a directory"]);
        fs::remove_file(machine.path(stranger)).unwrap();
    }
    assert_ends(&mut machine.record("-- true"), 0, &["wrote"]);
    assert!(machine.path("out/trace").is_file());
}

#[test]
fn stepping_ends_an_orphan_that_ignores_sigterm() {
    let machine = Folder::machine(&[]);
    let script = "( (trap '' TERM; read pid _ </proc/self/stat; echo $pid >worker; exec sleep 30) &)\n\
                  until [ -s worker ]; do :; done; kill $PPID; while :; do :; done";
    machine.write("script", script);
    let mut command = machine.record("--source step -- sh script");
    assert_ends(
        command.env_clear().env("PATH", "/usr/bin:/bin"),
        143,
        &["so it is killed", "wrote"],
    );
    let worker = machine.read("worker");
    assert!(fs::read_link(format!("/proc/{}/exe", worker.trim())).is_err());
}

#[test]
fn a_stepped_trace_that_runs_out_of_room_keeps_its_start() {
    let machine = Folder::machine(&[]);
    let with_room = |blocks: &str| {
        let script = r#"ulimit -f $1; exec "$0" branches record --source step -o out/trace -- sh -c 'while :; do :; done'"#;
        let mut command = Command::new("sh");
        command
            .args(["-c", script, KFLAME, blocks])
            .current_dir(machine.0.path());
        command
    };
    assert_ends(&mut with_room("0"), 125, &["too large"]);
    machine.assert_untouched();
    assert_ends(
        &mut with_room("200"),
        125,
        &["holds only the start", "too large"],
    );
    let mut view = kflame("view");
    assert_ends(view.arg(machine.path("out/trace")), 0, &["not exact"]);
}

#[test]
fn kflame_adopts_no_orphan_that_it_cannot_collect_while_stepping() {
    let machine = Folder::machine(&[]);
    let script = "( (until [ -e go ]; do :; done) & echo $! >orphan ); read pid <orphan\n\
                  read _ _ _ parent _ </proc/$pid/stat; : >go; [ $parent != $PPID ]";
    machine.write("script", script);
    let mut command = machine.record("--source step -- /bin/sh script");
    assert_ends(command.env_clear(), 0, &["wrote"]);
}

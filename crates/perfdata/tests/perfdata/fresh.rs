//! Recordings made here and now, against what `perf script` makes of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use kflame_perfdata::{Opened, Options, read_profile};
use kflame_profile::{FrameKind, Profile};
use tempfile::TempDir;

use crate::{Stacks, cc, run, skip, stacks_named, warns};

struct Recording {
    folder: TempDir,
    opened: Opened,
}

/// On Ubuntu, the perf on PATH only looks for that of the running kernel.
fn perf(folder: &Path) -> Command {
    let ubuntu = fs::read_dir("/usr/lib/linux-tools").into_iter().flatten();
    let mut ubuntu = ubuntu.flatten().map(|entry| entry.path().join("perf"));
    let mut perf = Command::new(
        ubuntu
            .find(|it| it.exists())
            .unwrap_or(PathBuf::from("perf")),
    );
    perf.current_dir(folder)
        .arg("--buildid-dir")
        .arg(folder.join("cache"));
    perf
}

fn record(flags: &str) -> Option<Recording> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    let common = "record --no-bpf-event --no-buildid-cache -c 250000";
    let trial = perf(path)
        .args(common.split(' '))
        .args(["-B", "-o", "trial", "-e", "cpu-clock", "true"])
        .output();
    if !trial.is_ok_and(|it| it.status.success()) {
        skip("perf is missing, or may not sample");
        return None;
    }
    fs::write(path.join("workload.c"), include_str!("workload.c")).unwrap();
    cc(
        path,
        "-fno-omit-frame-pointer -pthread workload.c -o workload",
    );
    let piped = run(perf(path)
        .args(common.split(' '))
        .args(flags.split(' '))
        .arg("./workload"));
    if !piped.is_empty() {
        fs::write(path.join("perf.data"), piped).unwrap();
    }
    let file = File::open(path.join("perf.data")).unwrap();
    let opened = read_profile(file, &[], &Options::default()).unwrap();
    Some(Recording { folder, opened })
}

/// perf and kflame differ about stubs and start-up code, so most other frames are compared by their files.
fn user_frame(name: &str, file: &str) -> String {
    let name = name.split("@GLIBC").next().unwrap().trim_end_matches('@');
    let is_called = ["main", "read", "open64", "close", "clock_gettime"]
        .iter()
        .any(|it| name.ends_with(it));
    match name.starts_with("work_") || is_called {
        true => format!("{name} [{file}]"),
        false => format!("[{file}]"),
    }
}

/// perf names a return address just past a function by the padding there, and kflame by the function.
fn kernel_names() -> BTreeMap<u64, String> {
    let mut names = BTreeMap::new();
    for line in fs::read_to_string("/proc/kallsyms").unwrap().lines() {
        let words = Vec::from_iter(line.split_whitespace());
        if "tTwW".contains(words[1]) && !is_padding(words[2]) {
            let address = u64::from_str_radix(words[0], 16).unwrap();
            names.insert(address, words[2].to_owned());
        }
    }
    names
}

fn is_padding(name: &str) -> bool {
    name.starts_with("__pfx_") || name.starts_with("__cfi_")
}

/// By metric, as in `period of cpu-clock`.
fn perf_script(folder: &Path) -> BTreeMap<String, Stacks> {
    let fields = "comm,period,event,ip,sym,symoff,dso";
    let text = run(perf(folder).args(["script", "-i", "perf.data", "--no-inline", "-F", fields]));
    let (text, kernel) = (String::from_utf8(text).unwrap(), kernel_names());
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let frame = |line| {
        let (address, rest) = str::trim(line).split_once(' ').unwrap();
        let (symbol, file) = rest.rsplit_once(" (").unwrap();
        let file = file
            .rsplit('/')
            .next()
            .unwrap()
            .trim_matches(['[', ']', ')']);
        match symbol.rsplit_once("+0x") {
            _ if hex(address) >> 63 == 0 || file == "unknown" => {
                user_frame(symbol.split('+').next().unwrap(), file)
            }
            Some((name, _)) if is_padding(name) => {
                kernel.range(..hex(address)).last().unwrap().1.clone()
            }
            Some((name, _)) => name.into(),
            None => "[unknown]".into(),
        }
    };
    let mut metrics = BTreeMap::<_, Stacks>::new();
    for sample in text.split("\n\n").filter(|it| !it.trim().is_empty()) {
        let mut lines = sample.lines();
        let mut head = Vec::from_iter(lines.next().unwrap().split_whitespace());
        let event = head.pop().unwrap().strip_suffix(':').unwrap();
        let period = head.pop().unwrap().parse().unwrap();
        let frames = [head.join(" ")].into_iter().chain(lines.rev().map(frame));
        let stack = Vec::from_iter(frames).join(";");
        for (metric, value) in [("samples", 1), ("period", period)] {
            let stacks = metrics.entry(format!("{metric} of {event}")).or_default();
            *stacks.entry(stack.clone()).or_default() += value;
        }
    }
    metrics
}

fn ours(profile: &Profile, metric: usize) -> Stacks {
    stacks_named(profile, metric, |id| {
        let frame = profile.frame(id);
        let file = frame.module.as_deref().filter(|&it| it != "unmapped");
        let file = file.unwrap_or("unknown");
        match frame.kind {
            FrameKind::User => user_frame(&frame.name, file),
            _ => frame.name.clone(),
        }
    })
}

fn assert_same_as_perf_script(flags: &str) {
    let Some(Recording { folder, opened }) = record(flags) else {
        return;
    };
    let (profile, theirs) = (&opened.profile, perf_script(folder.path()));
    assert_eq!(profile.metrics().len(), theirs.len());
    for (index, metric) in profile.metrics().iter().enumerate() {
        let (ours, theirs) = (ours(profile, index), &theirs[&metric.to_string()]);
        let only = |a: &Stacks, b: &Stacks| {
            Stacks::from_iter(
                a.clone()
                    .into_iter()
                    .filter(|it| b.get(&it.0) != Some(&it.1))
                    .take(3),
            )
        };
        assert_eq!(
            only(&ours, theirs),
            only(theirs, &ours),
            "{metric}: {:?}",
            opened.warnings
        );
    }
    let called = "work_descend [workload];work_descend [workload]";
    assert!(ours(profile, 0).keys().any(|stack| stack.contains(called)));
}

#[test]
fn a_file_has_the_stacks_of_perf_script() {
    assert_same_as_perf_script("-g -e cpu-clock");
}

#[test]
fn pipe_mode_has_the_stacks_of_perf_script() {
    assert_same_as_perf_script("-g -e cpu-clock -o -");
}

#[test]
fn compressed_events_have_the_stacks_of_perf_script() {
    assert_same_as_perf_script("-g -z --buildid-mmap -e cpu-clock,page-faults/period=5/");
}

#[test]
fn a_group_read_by_its_leader_has_the_stacks_of_perf_script() {
    assert_same_as_perf_script("-g --no-inherit -e {cpu-clock,page-faults}:S");
}

#[test]
fn stacks_that_cannot_be_drawn_are_explained() {
    for (flags, words) in [
        ("-e cpu-clock", "has no call chains"),
        (
            "-e cpu-clock --call-graph dwarf,512",
            "copies of user stacks",
        ),
    ] {
        let Some(Recording { opened, .. }) = record(flags) else {
            return;
        };
        assert!(warns(&opened, words), "{:?}", opened.warnings);
        assert!(
            opened
                .profile
                .frames()
                .iter()
                .any(|it| it.name == "work_spin")
        );
    }
}

//! A served run, as `go tool pprof` scrapes it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::common::{printed, skip};
use crate::harness::Folder;

pub fn go_reads_windows_and_the_whole_run() {
    if Command::new("go").arg("version").output().is_err() {
        return skip("needs golang-go");
    }
    let folder = Folder::new();
    fs::write(folder.path("token"), "0123456789abcdef\n").unwrap();
    // Each collection finds one hit, and no interval comes round: only scrapes collect.
    let mut command = folder.command_every("1h", "--serve --token-file token");
    let run = crate::harness::Run::of(&mut command);
    folder.wait_for("stderr", "/TOKEN/\n");
    let messages = folder.read("stderr");
    assert!(!messages.contains("0123456789abcdef"), "{messages}");
    let url = messages
        .split_whitespace()
        .find(|it| it.starts_with("http"));
    let url = url.unwrap().replace("TOKEN", "0123456789abcdef") + "debug/pprof/profile";
    let pprof = |args: &[&str]| {
        let mut go = Command::new("go");
        go.env("PPROF_TMPDIR", folder.path(""))
            .args(["tool", "pprof"]);
        go.args(args).arg(&url);
        go
    };

    let window = printed(&mut pprof(&["-top", "-seconds", "1"]));
    assert!(window.contains("100% of 1 total"), "{window}");
    assert!(
        window.contains("Time: ") && window.contains(" inner"),
        "{window}"
    );
    let whole = printed(&mut pprof(&["-raw"]));
    assert!(whole.contains("PeriodType: events count"), "{whole}");
    assert!(whole.contains("  3: 1 2"), "{whole}");
    let refused = pprof(&["-top", "-seconds", "9999"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("from 1 to 3600"));
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 0);
    assert_eq!(folder.read("stdout"), "outer;inner 4\n");
}

pub fn a_run_that_keeps_growing_ends_with_all_its_hits() {
    let folder = Folder::new();
    let run = folder.start("--endless --serve --max-memory 16M --summary s.json");
    assert_eq!(run.code(), 1);
    assert!(folder.read("stderr").contains("raise --max-memory"));
    let summary: serde_json::Value = serde_json::from_str(&folder.read("s.json")).unwrap();
    let stacks = folder.read("stdout").lines().count();
    assert_eq!(summary["hits"], stacks);
    // No stack takes less than a hundred bytes.
    assert!((1000..42_000).contains(&stacks), "{stacks}");
}

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{FAKE_VARIABLE, Folder, Run};

fn assert_gone(folder: &Folder, pid_file: &str) {
    let pid: u32 = folder.read(pid_file).trim().parse().unwrap();
    assert!(!Path::new(&format!("/proc/{pid}")).exists());
}

pub fn a_signal_writes_the_profile_even_if_it_comes_twice() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        let run = folder.start("--summary s.json");
        folder.wait_for("s.json", "hits");
        run.signal(signal);
        run.signal(Signal::HUP);
        run.signal(signal);
        assert_eq!(run.code(), 0);
        let summary: serde_json::Value = serde_json::from_str(&folder.read("s.json")).unwrap();
        assert_eq!(
            folder.read("stdout"),
            format!("outer;inner {}\n", summary["hits"])
        );
        assert!(summary["duration_ns"].as_u64().unwrap() >= 10_000_000);
        assert!(
            !folder.read("stderr").contains('\r'),
            "no status line without a terminal"
        );
    }
}

pub fn a_signal_while_attaching_cancels() {
    let folder = Folder::new();
    let run = folder.start("--slow-attach -o a.svg -- touch ran");
    folder.wait_for("stderr", "attaching");
    run.signal(Signal::INT);
    assert_eq!(run.code(), 130);
    assert!(!folder.path("a.svg").exists() && !folder.path("ran").exists());
}

pub fn the_profile_is_saved_before_a_detach_that_a_second_signal_cuts_short() {
    let folder = Folder::new();
    let run = folder.start("--slow-detach --max-hits 1");
    folder.wait_for("stderr", "attached to nothing");
    run.signal(Signal::TERM);
    folder.wait_for("stderr", "fake: detaching");
    assert!(folder.read("stderr").contains("fake: stopped\n1 hit in"));
    assert_eq!(folder.read("stdout"), "outer;inner 1\n");
    sleep(Duration::from_millis(300));
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 143);
}

pub fn the_status_of_the_command_is_passed_on() {
    let folder = Folder::new();
    assert_eq!(
        folder
            .start_script("--max-hits 1", "echo chatter; exit 7")
            .code(),
        7
    );
    assert_eq!(folder.read("stdout"), "outer;inner 1\n");
    assert!(
        folder
            .read("stderr")
            .contains("attached to nothing\nchatter\n")
    );

    assert_eq!(
        folder
            .start_script("-o a.svg", "echo chatter; kill $$")
            .code(),
        143
    );
    assert_eq!(folder.read("stdout"), "chatter\n");

    let run = folder.start("-- sleep 60");
    folder.wait_for("stderr", "attached");
    run.signal(Signal::INT);
    assert_eq!(run.code(), 143);
}

pub fn the_duration_ends_the_command_and_its_orphans() {
    let folder = Folder::new();
    let script = "(sleep 60 & echo $! >orphan); sleep 60 & echo $! >child; wait";
    assert_eq!(folder.start_script("-d 2", script).code(), 0);
    assert_gone(&folder, "orphan");
    assert_gone(&folder, "child");
    assert!(!folder.read("stderr").contains("warning"));
}

pub fn a_late_fork_gets_sigterm_once_its_parent_has_cleaned_up() {
    let folder = Folder::new();
    // The end of the short orphan wakes kflame in the middle of the clean-up.
    let script = "trap 'sleep 60 & echo $! >late; (sleep 0.1 &); sleep 0.4 && exit 5; exit 6' TERM; \
                  echo >ready; while :; do sleep 0.1; done";
    let run = folder.start_script("", script);
    folder.wait_for("ready", "\n");
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 5);
    assert_gone(&folder, "late");
    let stderr = folder.read("stderr");
    assert!(!stderr.contains("did not end on SIGTERM"), "{stderr}");
}

pub fn an_orphan_that_no_signal_announces_gets_sigterm() {
    let folder = Folder::new();
    let script = r#"trap : TERM
        sh -c 'trap "sleep 0.3; sleep 60 & exit" TERM; echo >ready; while :; do sleep 0.1; done' |
            sh -c 'trap "" TERM; echo >reading; exec cat'"#;
    let run = folder.start_script("", script);
    folder.wait_for("ready", "\n");
    folder.wait_for("reading", "\n");
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 0, "{}", folder.read("stderr"));
}

pub fn the_orphan_of_an_inherited_child_is_left_alone() {
    let folder = Folder::new();
    let wrapper = r#"(
            until [ -e ready ]; do sleep 0.05; done
            (timeout 60 sh -c 'until [ -e over ]; do sleep 0.05; done; echo >survived' &)
            echo >orphaned
        ) &
        exec "$@""#;
    let mut command = Command::new("sh");
    command
        .args(["-c", wrapper, "sh"])
        .arg(std::env::current_exe().unwrap());
    command.args([
        "-o",
        "a.folded",
        "--",
        "sh",
        "-c",
        "echo >ready; exec sleep 60",
    ]);
    let run = Run::of(command.env(FAKE_VARIABLE, "1").current_dir(folder.path("")));
    folder.wait_for("orphaned", "\n");
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 143);
    std::fs::write(folder.path("over"), "").unwrap();
    folder.wait_for("survived", "\n");
}

pub fn a_stubborn_orphan_is_killed_even_beside_an_inherited_child() {
    let folder = Folder::new();
    let script = "(trap '' TERM; exec sh -c 'echo $$ >ready; exec sleep 30') & wait";
    let mut command = Command::new("sh");
    command.args(["-c", r#"sleep 5 >/dev/null 2>&1 & exec "$@""#, "sh"]);
    command.arg(std::env::current_exe().unwrap());
    command.args(["-o", "a.folded", "--", "sh", "-c", script]);
    let run = Run::of(command.env(FAKE_VARIABLE, "1").current_dir(folder.path("")));
    folder.wait_for("ready", "\n");
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 143);
    let program = format!("/proc/{}/exe", folder.read("ready").trim());
    assert!(std::fs::read_link(program).is_err());
}

pub fn a_command_that_ignores_sigterm_is_killed() {
    let folder = Folder::new();
    let run = folder.start_script("", "trap '' TERM; sleep 60 & echo $! >child; wait");
    folder.wait_for("child", "\n");
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 137);
    assert_gone(&folder, "child");
}

pub fn the_exit_of_the_followed_process_ends_the_run() {
    let folder = Folder::new();
    let followed = Run::of(Command::new("sleep").arg("60"));
    let run = folder.start(&format!(
        "-o a.folded --pid {}",
        followed.pid().as_raw_nonzero()
    ));
    folder.wait_for("a.folded", "inner");
    drop(followed);
    assert_eq!(run.code(), 0);
}

pub fn no_hits_points_to_similar_names() {
    let folder = Folder::new();
    assert_eq!(folder.start("--max-hits 0 -d 30ms -o a.svg").code(), 0);
    let stderr = folder.read("stderr");
    assert!(
        stderr.contains("no hits in") && stderr.contains("tp:similar"),
        "{stderr}"
    );
    assert!(folder.read("a.svg").contains("no hits yet"));
}

//! `kflame syscalls`, judged by strace.

use std::collections::BTreeMap;
use std::fs;

use kflame_guest_tests::platform::pick;
use kflame_guest_tests::process::{Finished, Process, shell};
use kflame_guest_tests::report::Summary;
use kflame_guest_tests::{guest_only, kflame};
use serde_json::{Value, json};

const PROGRAM_32: &str = "/tmp/syscalls32";
const PROGRAM_64: &str = "/tmp/syscalls64";

/// Runs a script, which must succeed, with the workloads in place.
#[track_caller]
fn run(script: &str) -> Finished {
    #[cfg(target_arch = "x86_64")]
    for (name, bytes) in [built!("syscalls32"), built!("syscalls64")] {
        crate::install(format!("/tmp/{name}"), bytes);
    }
    let run = shell(script);
    run.assert_exit(0);
    run
}

/// The calls in either tool's text, less the thread, the padding, the duration and the environment.
fn calls(text: &str) -> Vec<String> {
    let call = |line: &str| {
        let (call, result) = line.split_once(' ')?.1.rsplit_once(" = ")?;
        let call = match call.trim() {
            call if call.starts_with("execve(") => call.rsplit_once("], ")?.0,
            // kflame does not decode it.
            call if call.starts_with("getpriority(") => "getpriority",
            call => call,
        };
        Some(format!("{call} = {}", result.split(" <").next()?))
    };
    text.lines().filter_map(call).collect()
}

#[track_caller]
fn agreed_calls(set_up: &str, ours: &str, theirs: &str, command: &str) -> Vec<String> {
    let run = run(&format!(
        "{set_up}\n$KFLAME syscalls {ours} -- {command} && strace -f -o peer {theirs} {command}"
    ));
    let found = calls(&run.stdout);
    assert_eq!(found, calls(&run.file("peer")), "{run}");
    found
}

#[test]
fn agrees_with_strace_in_both_abis() {
    guest_only!(X86);
    for program in [PROGRAM_64, PROGRAM_32] {
        let found = agreed_calls("", "", "", program);
        assert_eq!(found.len(), 28, "{found:#?}");
        assert!(found.iter().any(|call| call.contains("\"/cold/path\"")));
        assert_eq!(found[27], "exit_group(0) = ?");
    }
}

#[test]
fn recovers_the_cold_strings_of_an_exec_into_another_abi_or_a_script() {
    guest_only!(X86);
    let script = "printf '#!/bin/true -x\\n' > next; chmod +x next";
    for set_up in ["ln -s /bin/true next", script] {
        let found = agreed_calls(set_up, "-e execve", "-e execve", PROGRAM_32);
        assert_eq!(
            found[1],
            r#"execve("./next", ["next", "cold argument", "last" = 0"#
        );
    }
}

#[test]
fn selects_by_name_glob_and_failure() {
    guest_only!(X86);
    let theirs = "-e '/^(.*link|bind|close)$'";
    let found = agreed_calls("", "-e '*link,bind' -e close", theirs, PROGRAM_32);
    assert_eq!(found.len(), 8, "{found:#?}");
    assert_eq!(agreed_calls("", "--failed", "-Z", PROGRAM_64).len(), 7);
    kflame::run("syscalls -e opnat")
        .assert_exit(2)
        .assert_says(&["`opnat`", "closest: openat"]);
}

#[test]
fn counts_agree_with_strace() {
    guest_only!(X86);
    let command = format!("sh -c '{PROGRAM_64}; {PROGRAM_32}; ls /'");
    let run = run(&format!(
        "$KFLAME syscalls --counts -- {command} 2> log && strace -f -c -o peer {command} > log"
    ));
    let table = |text: &str| {
        let mut sums: BTreeMap<String, (u64, u64)> = BTreeMap::new();
        for line in text.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let number = |index: usize| words.get(index).and_then(|it| it.parse::<u64>().ok());
            if let (Some(calls), Some(&name)) = (number(3), words.last()) {
                let sum = sums.entry(name.into()).or_default();
                *sum = (sum.0 + calls, sum.1 + number(4).unwrap_or(0));
            }
        }
        sums.remove("total");
        sums
    };
    let mut ours = table(&run.stdout);
    // strace counts only calls that return.
    assert_eq!(ours.remove("exit_group"), Some((4, 0)), "{run}");
    assert_eq!(ours, table(&run.file("peer")));
}

#[test]
fn filters_on_registers_names_and_results() {
    guest_only!(X86);
    let filtered = |args: &str, program: &str| {
        calls(&run(&format!("$KFLAME syscalls {args} -- {program}")).stdout)
    };
    let not_empty = [r#"rmdir("folder") = -1 ENOTEMPTY (Directory not empty)"#];
    assert_eq!(filtered("--where '$retval == -39'", PROGRAM_32), not_empty);
    assert_eq!(
        filtered("--where 'arg1 == 0x1e8'", PROGRAM_64),
        [r#"mkdir("folder", 0750) = 0"#]
    );
    // `mode` is the second parameter of one, and the fourth of the other.
    let by_mode = filtered(
        "-e mkdir,openat --where 'mode == 0x1e8 || mode == 0x1a0'",
        PROGRAM_32,
    );
    assert_eq!(by_mode.len(), 2, "{by_mode:#?}");
    assert_eq!(
        filtered(r#"--where 'pathname == "link"'"#, PROGRAM_64),
        [r#"unlink("link") = 0"#]
    );
    let execs = filtered(r#"-e execve --where 'filename ~ "*true"'"#, "env /bin/true");
    assert!(execs.len() == 1 && execs[0].ends_with("= 0"), "{execs:#?}");
    assert_eq!(
        filtered("-e kill --where 'arg0 == -1'", "sh -c 'kill -0 -1'"),
        ["kill(-1, 0) = 0"]
    );
}

#[test]
fn json_has_named_arguments_and_results() {
    guest_only!(X86);
    let run = run(&format!("$KFLAME syscalls --json -- {PROGRAM_64}"));
    let calls = run.rows::<Value>();
    let first = |name: &str| calls.iter().find(|call| call["name"] == name).unwrap();
    assert_eq!(first("execve")["args"]["argv"], json!([PROGRAM_64]));
    assert_eq!(first("rename")["args"]["newname"], "folder/\x1b[2J");
    assert_eq!(first("getpriority")["args"], json!({"which": 0, "who": 0}));
    assert_eq!(first("rmdir")["ret"], -39);
    assert_eq!(first("rmdir")["errno"], "ENOTEMPTY");
    assert_eq!(first("bind")["abi"], "i386");
    assert_eq!(first("exit_group")["ret"], Value::Null);
    assert!(
        calls
            .iter()
            .all(|call| call["comm"] == "syscalls64" && call["tid"] == call["pid"])
    );
    for pair in calls.windows(2) {
        let ns = |index: usize, key: &str| pair[index][key].as_u64().unwrap();
        assert!(ns(0, "duration_ns") > 0);
        assert!(ns(0, "time_ns") + ns(0, "duration_ns") <= ns(1, "time_ns"));
    }
}

#[test]
fn never_traces_itself() {
    guest_only!();
    for wrapper in ["", "unshare --pid --fork --mount-proc"] {
        let run = run(&format!(
            "{wrapper} $KFLAME syscalls --all --json -- sh -c 'sleep 0.3; echo $$ $PPID > ids'"
        ));
        let ids = run.file("ids");
        let ids: Vec<u64> = ids.split_whitespace().flat_map(str::parse).collect();
        let calls = run.rows::<Value>();
        let by_shell = calls.iter().find(|call| call["pid"] == ids[0]);
        assert_eq!(by_shell.unwrap()["name"], "execve");
        let own = calls
            .iter()
            .find(|call| call["pid"] == ids[1] || call["comm"] == "kflame");
        assert_eq!(own, None);
        // This test polls all the while.
        assert!(
            calls
                .iter()
                .any(|call| call["name"] == "clock_nanosleep" && call["comm"] != "sleep")
        );
    }
}

#[test]
fn shows_restarts_and_calls_that_are_still_under_way() {
    guest_only!();
    let mut sleeper = Process::spawn(&["sleep", "1000"]);
    let wait_until_in = |sleeper: &mut Process, number: i64| {
        let state = format!("/proc/{}/syscall", sleeper.id());
        sleeper.wait_until("it sleeps", |_| {
            fs::read_to_string(&state)
                .unwrap()
                .starts_with(&format!("{number} "))
        });
    };
    wait_until_in(&mut sleeper, libc::SYS_clock_nanosleep);
    let tracer = kflame::attach(&format!("syscalls -p {} --summary summary", sleeper.id()));
    for _ in 0..2 {
        sleeper.pause();
        sleeper.resume();
        wait_until_in(&mut sleeper, libc::SYS_restart_syscall);
    }
    let run = tracer.stop_by(libc::SIGINT);
    let interrupted = "restart_syscall() = ? ERESTART_RESTARTBLOCK (Interrupted by signal)";
    assert_eq!(
        calls(&run.stdout),
        [interrupted, "restart_syscall() = ?"],
        "{run}"
    );
    assert!(run.stdout.ends_with("<unfinished ...>\n"));
    let summary: Summary = run.json("summary");
    assert_eq!((summary.hits, summary.counted), (2, 2));
}

#[test]
fn losses_balance_and_appear_where_they_happened() {
    guest_only!();
    let run = run(
        "$KFLAME syscalls -e write,mkdir* --json --ring-size 4K --summary summary -- sh -c \
         'kill -STOP $PPID; kflame-syscall-load bytes 4000; kill -CONT $PPID; sleep 1; mkdir end'",
    );
    let (lines, summary) = (run.rows::<Value>(), run.json::<Summary>("summary"));
    let lost: u64 = lines.iter().filter_map(|line| line["lost"].as_u64()).sum();
    let printed = lines.iter().filter(|line| line["name"].is_string()).count() as u64;
    assert_eq!(
        (summary.hits, summary.counted, summary.lost),
        (2001, printed, lost)
    );
    assert!(lost > 0 && printed + lost == 2001, "{run}");
    assert_eq!(lines[0]["name"], "write");
    assert_eq!(lines[lines.len() - 1]["name"], pick("mkdir", "mkdirat"));
    run.assert_says(&["lost"]);
}

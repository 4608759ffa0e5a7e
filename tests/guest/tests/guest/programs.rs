//! `kflame bpf`, judged by bpftool, /proc/kallsyms and /proc/kcore.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::process::parent_id;
use std::time::{Duration, Instant};

use kflame_guest_tests::kernel::{Setting, read};
use kflame_guest_tests::platform::pick;
use kflame_guest_tests::process::{Process, eventually, shell};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{bpf, guest_only, kflame};
use kflame_objects::Kcore;
use serde_json::{Value, json};

const OBJECT: &str = concat!(env!("OUT_DIR"), "/programs.bpf.o");
const PINS: &str = "/sys/fs/bpf/programs";
pub const FILTER: &str = "a_filter_with_a_long_name";

/// The programs of workloads/programs.bpf.c, pinned.
pub struct Loaded(Vec<u32>);

impl Loaded {
    pub fn new() -> Self {
        let before = bpf::program_ids();
        shell(&format!("bpftool prog loadall {OBJECT} {PINS}")).assert_exit(0);
        fs::write("/tmp/packet", [0; 64]).unwrap();
        Self(bpf::program_ids().difference(&before).copied().collect())
    }

    fn open(&self, name: &str) -> OwnedFd {
        bpf::pinned(&format!("{PINS}/{name}"))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(PINS);
        let _ = eventually(|| !self.0.iter().any(|id| bpf::program_ids().contains(id)));
    }
}

pub fn run_filter(times: u32) -> String {
    format!("bpftool prog run pinned {PINS}/{FILTER} data_in /tmp/packet repeat {times}")
}

fn bpftool(args: &str) -> Value {
    serde_json::from_str(&shell(&format!("bpftool -j {args}")).assert_exit(0).stdout).unwrap()
}

/// What bpftool says of a pinned program.
fn shown(name: &str) -> Value {
    bpftool(&format!("prog show pinned {PINS}/{name}"))
}

#[track_caller]
fn named<'a>(rows: &'a [Value], name: &str) -> &'a Value {
    let found = rows.iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows:?}"))
}

fn text<'a>(row: &'a Value, field: &str) -> &'a str {
    row[field].as_str().unwrap_or_default()
}

pub fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or(0)
}

#[test]
fn the_list_agrees_with_bpftool_and_says_where_each_is_attached() {
    guest_only!(Fentry);
    let loaded = Loaded::new();
    let _attached = [
        bpf::link(&loaded.open("on_exec"), Some(c"sched_process_exec")),
        bpf::link(&loaded.open("on_sync"), None),
        bpf::attach_to_event(&loaded.open("on_getppid"), "syscalls/sys_enter_getppid"),
    ];
    let doorman = format!("/sys/fs/cgroup ingress pinned {PINS}/doorman");
    let run = shell(&format!(
        "bpftool net attach xdpgeneric pinned {PINS}/twin_one dev lo; bpftool cgroup attach {doorman}
         $KFLAME bpf list --json
         bpftool net detach xdpgeneric dev lo; bpftool cgroup detach {doorman}"
    ));
    let rows = run.rows::<Value>();
    for (name, place) in [
        ("on_exec", "raw_tracepoint:sched_process_exec"),
        ("on_sync", "fentry:ksys_sync"),
        ("on_getppid", "tracepoint:sys_enter_getppid"),
        ("doorman", "cgroup_inet_ingress:/sys/fs/cgroup"),
        ("twin_one", "xdp:lo"),
    ] {
        assert_eq!(named(&rows, name)["attachments"], json!([place]));
    }
    assert_eq!(named(&rows, "twin_two")["attachments"], json!([]));
    let kallsyms = shell("grep -F '[bpf]' /proc/kallsyms").stdout;
    for id in &loaded.0 {
        let theirs = bpftool(&format!("prog show id {id}"));
        let ours = Vec::from_iter(rows.iter().filter(|it| it["id"] == *id));
        for field in ["name", "tag", "type"] {
            assert_eq!(ours[0][field], theirs[field]);
        }
        let size: u64 = ours.iter().map(|it| number(it, "size")).sum();
        assert_eq!(size, number(&theirs, "bytes_jited"));
        for row in ours {
            assert!(
                kallsyms.contains(&format!(" {}\t", text(row, "function"))),
                "{row}\n{kallsyms}"
            );
        }
    }
}

#[test]
fn a_dump_has_the_bytes_of_kcore_with_names_and_lines() {
    guest_only!();
    let _loaded = Loaded::new();
    let rows = kflame::run(&format!("bpf dump {FILTER} --json")).rows::<Value>();
    let kallsyms = shell("grep -F '[bpf]' /proc/kallsyms").stdout;
    let (kcore, mut size) = (Kcore::open().unwrap(), 0);
    for row in &rows {
        let symbol = format!(" {}\t", text(row, "function"));
        let address = u64::from_str_radix(&text(row, "address")[2..], 16).unwrap();
        let start = address - number(row, "offset");
        assert!(kallsyms.contains(&format!("{start:x} t{symbol}")), "{row}");
        let bytes = kcore
            .read(address, text(row, "bytes").len() as u64 / 2)
            .unwrap();
        let hex: String = bytes.iter().map(|it| format!("{it:02x}")).collect();
        assert_eq!(text(row, "bytes"), hex, "{row}");
        size += bytes.len();
    }
    assert_eq!(shown(FILTER)["bytes_jited"], size);
    let calls = Vec::from_iter(
        rows.iter()
            .filter(|it| text(it, "text").starts_with(pick("call", "bl"))),
    );
    assert!(text(calls[0], "text").ends_with("_draw_many>"), "{calls:?}");
    assert_eq!(calls[1]["target"], "bpf_user_rnd_u32");
    assert_eq!(calls[1]["source"], "sum += get_prandom_u32();");
    let source = include_str!("../../workloads/programs.bpf.c");
    let line = source.lines().nth(number(calls[1], "line") as usize - 1);
    assert_eq!(line.unwrap().trim(), calls[1]["source"]);

    kflame::run("bpf dump draw_many")
        .assert_exit(1)
        .assert_says(&["fits several programs"]);
    let _hidden = Setting::sysctl("kernel/kptr_restrict", "2");
    kflame::run("bpf dump twin_one")
        .assert_exit(1)
        .assert_says(&["kptr_restrict"]);
}

#[test]
fn runs_are_counted_exactly_and_only_while_kflame_lives() {
    guest_only!();
    let loaded = Loaded::new();
    let kernels = |field| number(&shown(FILTER), field);
    let top = |script: &str| kflame::run_script("bpf top --json", script).rows::<Value>();
    let first = top(&run_filter(123));
    assert_eq!(first[0]["name"], FILTER);
    assert_eq!(first[0]["runs"], 123);
    assert_eq!(first[0]["time_ns"], kernels("run_time_ns"));
    shell(&run_filter(5)).assert_exit(0);
    assert_eq!(kernels("run_cnt"), 123);

    let killed = kflame::attach("bpf top");
    shell(&run_filter(7)).assert_exit(0);
    killed.stop_by(libc::SIGKILL);
    shell(&run_filter(5)).assert_exit(0);
    assert_eq!(kernels("run_cnt"), 130);
    assert_eq!(read("/proc/sys/kernel/bpf_stats_enabled").trim(), "0");

    // The first is unloaded meanwhile, and the second both comes and goes.
    let (old, new) = (run_filter(11), run_filter(3));
    let load = format!("bpftool prog loadall {OBJECT} {PINS}");
    let both = top(&format!(
        "{old}; rm -r {PINS}; {load}; {new}; sleep 0.3; rm -r {PINS}"
    ));
    let mut runs = Vec::from_iter(both.iter().filter(|it| it["name"] == FILTER));
    runs.sort_by_key(|it| number(it, "id"));
    assert_eq!(
        Vec::from_iter(runs.iter().map(|it| number(it, "runs"))),
        [11, 3]
    );
    drop(loaded);
}

#[test]
fn two_watchers_keep_no_program_loaded() {
    guest_only!();
    let loaded = Loaded::new();
    let tops = kflame::attach_all(["bpf top --json"; 2].map(String::from));
    shell(&run_filter(9)).assert_exit(0);
    fs::remove_dir_all(PINS).unwrap();
    let is_gone = || !loaded.0.iter().any(|id| bpf::program_ids().contains(id));
    assert!(eventually(is_gone));
    for top in tops {
        assert_eq!(named(&top.stop_by(libc::SIGINT).rows(), FILTER)["runs"], 9);
    }
}

#[test]
fn helpers_are_charged_to_a_tracepoint_program_and_to_its_call() {
    guest_only!();
    let loaded = Loaded::new();
    let _event = bpf::attach_to_event(&loaded.open("on_getppid"), "syscalls/sys_enter_getppid");
    let work = |args: &str| {
        let (mut process, mut calls) = (Process::shell(args), 0);
        process.wait_until("sampling begins", |it| {
            it.read("stderr").is_some_and(|it| !it.is_empty())
        });
        let started = Instant::now();
        while started.elapsed() < Duration::from_millis(700) {
            calls += u64::from(parent_id() > 0);
        }
        (process.stop_by(libc::SIGINT), calls)
    };

    let (top, calls) = work("exec $KFLAME bpf top --json -o out.folded");
    assert_eq!(named(&top.rows(), "on_getppid")["runs"], calls);
    let stacks = Stacks::parse(&top.file("out.folded"));
    let root = format!(
        "bpf_prog_{}_on_getppid",
        text(named(&top.rows(), "on_getppid"), "tag")
    );
    let in_helper = stacks
        .filter(|stack| stack.starts_with(&root) && stack.contains("_draw_many;bpf_user_rnd_u32"));
    assert!(
        in_helper.total() > stacks.total() / 4,
        "{}",
        top.file("out.folded")
    );

    let (dump, _) = work("exec $KFLAME bpf dump on_getppid --json --sample 60");
    let rows = dump.rows::<Value>();
    let shares: f64 = rows.iter().map(|it| it["share"].as_f64().unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-9, "{shares}");
    let busiest = rows
        .iter()
        .max_by_key(|it| number(it, "samples_in_callees"));
    assert_eq!(busiest.unwrap()["target"], "bpf_user_rnd_u32");
}

#[test]
fn every_profile_names_a_program_by_its_tag_and_name() {
    guest_only!(Fentry);
    let loaded = Loaded::new();
    let _link = bpf::link(&loaded.open("on_sync"), None);
    let symbol = |name| {
        let tag = shown(name)["tag"].clone();
        format!("bpf_prog_{}_{name};", tag.as_str().unwrap())
    };
    let (busy, once) = (run_filter(2000), run_filter(1));
    for (script, name) in [
        ("$KFLAME callers bpf_user_rnd_u32 -- sync".into(), "on_sync"),
        (
            format!("$KFLAME cost bpf_user_rnd_u32 -o out.folded -- {once}; cat out.folded"),
            FILTER,
        ),
        (format!("$KFLAME sample -- {busy}"), FILTER),
    ] {
        let run = shell(&script);
        assert!(
            run.stdout.contains(&symbol(name)),
            "{script}\n{}{}",
            run.stdout,
            run.stderr
        );
    }
}

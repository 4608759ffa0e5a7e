//! `kflame list` and `kflame doctor`.

use std::collections::BTreeSet;

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::kernel::{self, TRACEFS};
use kflame_guest_tests::stacks::symbol;
use kflame_guest_tests::{guest_only, kflame};

fn first_words(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split_whitespace().next())
}

#[test]
fn list_shows_the_functions_that_ftrace_can_hook() {
    guest_only!();
    let hookable = kernel::read(&format!("{TRACEFS}/available_filter_functions"));
    let expected: BTreeSet<&str> = first_words(&hookable)
        .filter(|name| name.starts_with("vfs_"))
        .collect();
    assert!(expected.len() > 10, "{expected:?}");

    let run = kflame::run("list vfs_*");
    run.assert_exit(0);
    let listed = first_words(&run.stdout)
        .filter(|name| !name.starts_with("tp:"))
        .map(symbol);
    assert_eq!(listed.collect::<BTreeSet<_>>(), expected, "{run}");
}

#[test]
fn list_tells_namesakes_apart_and_names_their_module() {
    guest_only!();
    Driver::load();
    let run = kflame::run("list kft_namesake");
    run.assert_exit(0);
    let names = Vec::from_iter(first_words(&run.stdout));
    assert_eq!(names, ["kft_namesake#1", "kft_namesake#2"], "{run}");
    assert!(
        run.stdout.lines().all(|line| line.contains("kflame_test")),
        "{run}"
    );
}

#[test]
fn list_gives_tracepoints_as_json_lines() {
    guest_only!();
    let run = kflame::run("list tp:net_dev_* --json");
    run.assert_exit(0);
    assert!(run.stdout.contains("net_dev_queue"), "{run}");
    for line in run.stdout.lines() {
        let entry = serde_json::from_str::<serde_json::Value>(line);
        assert!(
            entry.is_ok_and(|entry| entry.is_object()) && line.contains("net_dev_"),
            "{run}"
        );
    }
}

#[test]
fn verbose_list_shows_prototypes() {
    guest_only!();
    Driver::load();
    let run = kflame::run("list -v kft_typed");
    run.assert_exit(0);
    for part in ["struct kft_sample *sample", "unsigned int round"] {
        assert!(run.stdout.contains(part), "no `{part}` from {run}");
    }
}

#[test]
fn verbose_list_shows_a_tracepoints_arguments_and_fields() {
    guest_only!();
    let run = kflame::run("list -v tp:netif_receive_skb");
    run.assert_exit(0);
    for part in ["struct sk_buff *skb", "skbaddr", "unsigned int len", "name"] {
        assert!(run.stdout.contains(part), "no `{part}` from {run}");
    }
}

#[test]
fn doctor_reports_on_each_facility() {
    guest_only!();
    let run = kflame::run("doctor");
    run.assert_exit(0);
    let text = run.stdout.to_lowercase();
    for facility in [
        "btf",
        "fentry",
        "kprobe",
        "kprobe-multi",
        "tracepoint",
        "lockdown",
    ] {
        assert!(text.contains(facility), "nothing on {facility} from {run}");
    }
}

//! `--follow-reload` starts before a module is loaded, and follows it through reloads.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::process::{eventually, shell};
use kflame_guest_tests::stacks::{Stacks, symbol};
use kflame_guest_tests::{events, guest_only, kernel, timing};

const DEFINITIONS: &str = "/sys/kernel/tracing/kprobe_events";
const CHAIN: &str = "kft_chain_outer [kflame_test];kft_chain_middle [kflame_test];\
                     kft_chain_inner [kflame_test];kft_leaf [kflame_test]";

const PLUG: &str = "/tmp/kflame_plug_a.ko";
const UNLOAD: &str = "! [ -d /sys/module/kflame_test ] || rmmod kflame_test";
/// rmmod fails if the driver is pinned. Its init and exit each call the leaf.
const LOAD_FOUR_TIMES: &str = "for round in 1 2 3 4; do \
    insmod $KFLAME_TEST_MODULES/kflame_test.ko; echo chain 10 >/dev/kflame_test; rmmod kflame_test; done";

#[test]
fn callers_follows_three_reloads_and_leaves_nothing_even_if_killed() {
    guest_only!();
    shell(UNLOAD).assert_exit(0);
    let args = "kflame_test:kft_leaf --follow-reload";
    let killed = Watcher::start(args).process;
    assert!(kernel::read(DEFINITIONS).contains("kft_leaf"));
    killed.stop_by(libc::SIGKILL);
    assert!(eventually(|| !kernel::read(DEFINITIONS).contains("kflame")));
    // As a run leaves it that is killed together with its janitor
    kernel::write(DEFINITIONS, "p:kflame_4194303/hook_0 vfs_read");

    let watcher = Watcher::start(args);
    shell(&format!("set -e; {LOAD_FOUR_TIMES}")).assert_exit(0);
    let report = watcher.stop();
    let calls = |caller| report.stacks.through(caller).total();
    let found = ["kft_chain_inner", "do_init_module", "kft_exit"].map(calls);
    assert_eq!((found, report.stacks.total()), ([40, 4, 4], 48), "{report}");
    assert!(!kernel::read(DEFINITIONS).contains("kflame"));
}

#[test]
fn driver_follows_three_reloads_with_init_and_exit() {
    guest_only!();
    shell(UNLOAD).assert_exit(0);
    let run = shell(&format!(
        "$KFLAME driver $KFLAME_TEST_MODULES/kflame_test.ko --follow-reload --metric calls \
         --exclude 'kft_[abdfghjm-z]*,*_kft_*' -- sh -ec '{LOAD_FOUR_TIMES}'"
    ));
    let calls = |end: &str| -> u64 {
        let lines = run.stdout.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = lines.filter(|(stack, _)| stack.ends_with(end));
        matching
            .map(|(_, count)| count.parse::<u64>().unwrap())
            .sum()
    };
    let ends = [
        CHAIN,
        ";kft_init [kflame_test]",
        ";kft_exit [kflame_test];kft_leaf [kflame_test]",
    ];
    assert_eq!(ends.map(calls), [40, 4, 4], "{run}");
    assert!(!kernel::read(DEFINITIONS).contains("kflame"));
}

#[test]
fn the_result_of_a_module_that_is_not_loaded_is_shown() {
    guest_only!();
    shell(UNLOAD).assert_exit(0);
    let args = "kflame_test:kft_fallible --follow-reload --show $retval";
    let stream = events::during(args, || Driver::load().run("fail 1 1"));
    let expected = serde_json::json!([-libc::EIO, -libc::EIO - 1]);
    assert_eq!(stream.column("$retval"), expected, "{stream}");
}

/// Puts a build of the plug at `PLUG`: `a`, or `c` for the same module after an edit.
fn build_plug(letter: char) {
    shell(&format!(
        "LC_ALL=C sed s/kflame_plug_c/kflame_plug_a/g $KFLAME_TEST_MODULES/kflame_plug_{letter}.ko >{PLUG}"
    ))
    .assert_exit(0);
}

/// Loads and unloads a build. Returns where its probe function lies.
fn visit_plug(letter: char) -> String {
    build_plug(letter);
    let run = shell(&format!(
        "set -e; insmod {PLUG}; rmmod kflame_plug_a; \
         nm {PLUG} | grep ' plug_a_probe'"
    ));
    run.assert_exit(0);
    run.stdout
}

fn innermost(stacks: &Stacks) -> Stacks {
    stacks.cut(1).map(|frame| symbol(frame).to_owned())
}

#[test]
fn init_probe_and_remove_are_caught_across_a_rebuild() {
    guest_only!();
    Driver::load();
    build_plug('a');
    let named = ["init", "probe", "remove", "dropped", "added", "exit"];
    let named = named.map(|it| format!("kflame_plug_a:plug_a_{it}"));
    let watcher = Watcher::start(&format!("{} --follow-reload", named.join(" ")));
    let args = format!("driver {PLUG} --follow-reload --metric calls");
    let timed = timing::measure(&args, || {
        let places = ['a', 'a', 'c'].map(visit_plug);
        assert_ne!(places[1], places[2], "the edit moved nothing");
    });
    let report = watcher.stop();

    let both = "plug_a_init 3\nplug_a_probe 3\nplug_a_remove 3\nplug_a_dropped 2\n";
    let expected = |more: &str| Stacks::parse(&format!("{both}{more}\n"));
    report.assert_same(&innermost(&report.stacks), &expected("plug_a_added 1"));
    report.run.assert_says(&["`__exit` gets no hits"]);
    timed.assert_same(&innermost(&timed.stacks), &expected("plug_a_call 6"));
    let probes = timed.stacks.through("plug_a_init");
    assert_eq!(probes.through("plug_a_probe").total(), 3 + 2, "{timed}");
    let removals = timed.stacks.through("plug_a_exit").through("plug_a_remove");
    assert_eq!(removals.total(), 3, "{timed}");
    timed.run.assert_says(&[
        "not hooking plug_a_exit: the kernel allows no hook",
        "were not counted: plug_a_added",
    ]);
}

#[test]
fn a_module_that_is_loaded_at_the_start_is_followed_without_its_init() {
    guest_only!();
    Driver::load();
    build_plug('a');
    shell(&format!("insmod {PLUG}")).assert_exit(0);
    // Named twice, yet each call is counted once.
    let args = format!("driver kflame_plug_a {PLUG} --follow-reload --metric calls");
    let timed = timing::measure(&args, || {
        shell("rmmod kflame_plug_a").assert_exit(0);
        visit_plug('a');
    });
    let expected = "plug_a_probe 1\nplug_a_dropped 1\nplug_a_remove 2\nplug_a_call 3\n";
    timed.assert_same(&innermost(&timed.stacks), &Stacks::parse(expected));
    timed.run.assert_says(&[
        "its `__init` functions will not be hooked",
        "not hooking plug_a_init: module kflame_plug_a is loaded",
    ]);
}

#[test]
fn an_installed_module_is_awaited_by_its_name() {
    guest_only!();
    shell("modprobe -r dummy").assert_exit(0);
    let timed = timing::measure("driver dummy --follow-reload --metric calls", || {
        shell("set -e; for round in 1 2; do modprobe dummy numdummies=3; rmmod dummy; done")
            .assert_exit(0);
    });
    let calls = innermost(&timed.stacks);
    let found = ["dummy_init_module", "dummy_setup"].map(|it| calls.through(it).total());
    assert_eq!(found, [2, 6], "{timed}");
}

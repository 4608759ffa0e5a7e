//! `--follow-reload` starts before a module is loaded, and follows it through reloads.

use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::process::shell;
use kflame_guest_tests::{guest_only, kernel};

const DEFINITIONS: &str = "/sys/kernel/tracing/kprobe_events";
const CHAIN: &str = "kft_chain_outer [kflame_test];kft_chain_middle [kflame_test];\
                     kft_chain_inner [kflame_test];kft_leaf [kflame_test]";

const UNLOAD: &str = "! [ -d /sys/module/kflame_test ] || rmmod kflame_test";
/// rmmod fails if the driver is pinned. Its init and exit each call the leaf.
const LOAD_FOUR_TIMES: &str = "for round in 1 2 3 4; do \
    insmod $KFLAME_TEST_MODULES/kflame_test.ko; echo chain 10 >/dev/kflame_test; rmmod kflame_test; done";

#[test]
fn callers_follows_three_reloads_and_sweeps_up_after_a_killed_run() {
    guest_only!();
    shell(UNLOAD).assert_exit(0);
    let args = "kflame_test:kft_leaf --follow-reload";
    let script = format!("$KFLAME callers {args} -- sh -c 'kill -KILL $PPID'; true");
    shell(&script);
    assert!(kernel::read(DEFINITIONS).contains("kft_leaf"));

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

//! `cost --drill` on a path that the test driver fixes, and on a real driver.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::guest_only;
use kflame_guest_tests::process::shell;
use serde_json::Value;

/// By page faults, which unlike time are the same on a busy machine.
#[test]
fn a_culprit_is_found_four_levels_down_and_through_a_pointer() {
    guest_only!();
    let _driver = Driver::load();
    let run = shell(
        "$KFLAME cost kft_level1 --drill --json --counters page-faults --metric page-faults -- \
         taskset 1 sh -c 'while :; do echo culprit 5 >/dev/kflame_test; done'",
    );
    let steps: Vec<Value> = run.rows();
    let path = steps.iter().map(|it| it["function"].as_str().unwrap());
    let path: Vec<_> = path
        .map(|name| name.trim_end_matches(" [kflame_test]"))
        .collect();
    let expected = ["kft_level1", "kft_level2", "kft_level3", "kft_culprit"];
    assert!(path.starts_with(&expected), "{run}");
    // 40 of the 43 faults beneath the first level.
    let share = steps[3]["share_of_whole"].as_f64().unwrap();
    assert!((share - 40.0 / 43.0).abs() < 0.03, "{run}");
}

#[test]
fn a_metric_that_stays_at_zero_is_named_and_no_refused_flag_is_suggested() {
    guest_only!();
    let _driver = Driver::load();
    let run = shell(
        "$KFLAME cost kft_leaf --drill --counters page-faults --metric page-faults -d 20 -- \
         sh -c 'while :; do echo chain 5 >/dev/kflame_test; done'",
    );
    run.assert_exit(125);
    run.assert_says(&["`page-faults` stayed at 0"]);
    assert!(!run.says("--follow-reload"), "{run}");
}

/// Whether sending or waiting costs more depends on the host, but it is never `tpm_transmit` itself.
#[test]
fn the_tpm_is_followed_beneath_tpm_transmit() {
    guest_only!(Tpm);
    let run = shell(
        "$KFLAME cost tpm_transmit --drill --json --backend kprobe -- \
         sh -c 'while :; do read -r pcr </sys/class/tpm/tpm0/pcr-sha256/0; done'",
    );
    let steps: Vec<Value> = run.rows();
    assert!(steps.len() > 1, "{run}");
    assert!(steps[0]["self_share"].as_f64().unwrap() < 0.5, "{run}");
    assert!(steps.iter().all(|it| it["function"] != "schedule"), "{run}");
}

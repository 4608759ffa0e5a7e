//! `cost --compare` on work that is locked to the clock.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::process::{Finished, shell};
use kflame_guest_tests::{guest_only, kflame, note};
use serde_json::Value;

/// The rows of the three functions, which take 1/4, 1/4 and 1/2 of each 20 ms. The period is long
/// next to the delays that a busy host adds to a timer.
fn compare(flags: &str) -> (Vec<Value>, Finished) {
    let run = shell(&format!(
        "$KFLAME cost 'kft_beat_*' --compare --json -F 50 {flags} -- \
         taskset 1 sh -c 'echo beat 150 20000 >/dev/kflame_test'"
    ));
    let mut rows: Vec<Value> = run.rows();
    rows.retain(|it| it["share_of"] == "functions");
    assert_eq!(rows.len(), 3, "{run}");
    for row in &rows {
        let is_long = row["function"] == "kft_beat_rest [kflame_test]";
        let known = if is_long { 0.5 } else { 0.25 };
        let exact = row["exact_share"].as_f64().unwrap();
        assert!((exact - known).abs() < 0.15, "{run}");
    }
    (rows, run)
}

#[test]
fn work_in_step_with_a_fixed_timer_is_marked() {
    guest_only!();
    let _driver = Driver::load();
    // Wherever the timer falls, even between two functions, it starves a third.
    let (rows, run) = compare("--no-jitter");
    let is_starved = |row: &Value| {
        row["disagree"] == true && row["sampled_high"].as_f64() < row["exact_share"].as_f64()
    };
    assert!(rows.iter().any(is_starved), "{run}");
    run.assert_says(&["disagree beyond chance", "--no-jitter"]);
}

#[test]
fn jitter_sees_the_same_work_as_it_is() {
    guest_only!();
    let _driver = Driver::load();
    // Now and then one of the random rates falls in step too, but a fixed timer does every time.
    let agrees = |_| {
        let (rows, run) = compare("");
        let is_sound = |row: &Value| row["disagree"] == false && row["too_few"] == false;
        let agrees = rows.iter().all(is_sound);
        if !agrees {
            note(&format!("marked in spite of jitter: {run}"));
        }
        agrees
    };
    assert!((0..6).any(agrees));
}

#[test]
fn what_samples_cannot_follow_is_refused() {
    guest_only!();
    for flags in ["--where 1", "--by $comm", "--every 2", "--counters cycles"] {
        let flag = flags.split(' ').next().unwrap();
        kflame::run(&format!("cost vfs_read --compare -d 1 {flags}"))
            .assert_exit(2)
            .assert_says(&[&format!("--compare cannot take {flag}: ")]);
    }
}

//! Which events are printed, in what order, and what happens when they cannot be.

use std::thread;

use kflame_guest_tests::driver::{Driver, script};
use kflame_guest_tests::events::{self, Line, Stream, events};
use kflame_guest_tests::process::{Process, shell};
use kflame_guest_tests::{guest_only, kflame};
use serde_json::{Value, json};

#[test]
fn two_cpus_merge_in_time_order() {
    guest_only!();
    let driver = &Driver::load();
    // Each round sleeps, so the two threads take turns even on one host thread.
    let stream = events::during("kft_fallible --show fail", || {
        thread::scope(|scope| {
            scope.spawn(|| driver.run_as("left", 0, "fail 300"));
            scope.spawn(|| driver.run_as("right", 1, "succeed 300"));
        });
    });
    assert_eq!(stream.summary.counted, 600, "{stream}");
    for event in stream.events() {
        assert_eq!(event.values["fail"], event.cpu == 0, "{event:?}");
    }
    let cpus = Vec::from_iter(stream.events().map(|event| event.cpu));
    let turns = cpus.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!(turns > 10, "the CPUs took only {turns} turns");
}

#[test]
fn losses_stand_where_they_happened() {
    guest_only!();
    let driver = Driver::load();
    let mut reader = kflame::attach(&events("kft_typed --show round --ring-size 4K"));
    let flood = |reader: &mut Process| {
        reader.pause();
        driver.run("typed 1000");
        reader.resume();
    };
    flood(&mut reader);
    // Once something is printed, the ring has room again.
    reader.wait_for_line("stdout", "{");
    driver.run("typed 1");
    flood(&mut reader);
    let stream = Stream::stop(reader);

    // Each loss must account for exactly the rounds that are missing at its place.
    let sent = Vec::from_iter((0..1000).chain(0..1).chain(0..1000));
    let mut next = 0;
    for line in &stream.lines {
        match line {
            Line::Loss { lost } => next += *lost as usize,
            Line::Event(event) => {
                assert_eq!(event.values["round"], sent[next], "hit {next} of {stream}");
                next += 1;
            }
        }
    }
    assert_eq!(next, sent.len(), "{stream}");
    let losses = stream.lines.len() - stream.events().count();
    assert!(losses >= 2, "{stream}");
    stream.run.assert_says(&["lost"]);
}

#[test]
fn scope_and_filter_come_before_every() {
    guest_only!();
    let driver = Driver::load();
    let pid = std::process::id();
    let args = format!("kft_typed --pid {pid} --where 'round % 2 == 1' --show round%2 --every 10");
    let stream = events::during(&args, || {
        driver.run("typed 4000");
        shell(&script("typed 500")).assert_exit(0);
    });
    assert_eq!(stream.summary.hits, 2000, "{stream}");
    let printed = stream.summary.counted;
    assert!((100..400).contains(&printed), "{stream}");
    assert_eq!(
        stream.column("round%2"),
        Value::from_iter((0..printed).map(|_| json!(1)))
    );
}

#[test]
fn a_closed_pipe_is_a_clean_exit() {
    guest_only!();
    let driver = Driver::load();
    let pipeline = r#"{ "$KFLAME" events kft_leaf --json; echo $? > status; } | head -n 1"#;
    let mut piped = Process::shell(pipeline);
    piped.wait_for_line("stderr", "attached");
    piped.wait_until("kflame has ended", |piped| {
        driver.run("chain 1");
        piped.read("status").is_some()
    });
    let run = piped.wait();
    assert_eq!(run.file("status"), "0\n", "{run}");
    assert_eq!(run.stdout.lines().count(), 1, "{run}");
    assert!(!run.says("error") && !run.says("panic"), "{run}");
}

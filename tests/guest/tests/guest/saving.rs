//! Profiles that are saved as pprof, and opened again.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{guest_only, kflame, timing};

#[test]
fn a_saved_profile_gives_the_same_stacks_table_and_summary() {
    guest_only!();
    let driver = Driver::load();
    let args = "cost kft_toll kft_fault --json --counters page-faults --by '$comm' -o saved.pb.gz";
    let timed = timing::measure(args, || driver.run("toll 5 7"));
    timed.assert_each("kft_toll", "page-faults", 5, 7);
    let saved = timed.run.path("saved.pb.gz");
    let view = |flags: &str| {
        let run = kflame::run(&format!("view {} {flags}", saved.display()));
        run.assert_exit(0).stdout.clone()
    };
    timed.assert_same(&Stacks::parse(&view("")), &timed.stacks);
    assert_eq!(view("--json"), timed.run.stdout);
    assert_eq!(Stacks::parse(&view("--metric page-faults")).total(), 35);
    let summary = view("-o /dev/null --format folded --summary -");
    assert!(summary.contains("\"counted\":10,"), "{summary}");
}

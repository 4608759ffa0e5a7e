//! As many hits as the machine can make, on one function and on all of them.

use std::thread::sleep;
use std::time::Duration;

use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::platform::ARM64;
use kflame_guest_tests::process::{Process, eventually};
use kflame_guest_tests::report::SUMMARY;
use kflame_guest_tests::{guest_only, kernel, note};

use super::hammer;
use super::trial::{Trial, tell};

const WARM_UP_REDRAWS: u64 = 2;

/// The summary is written last.
fn wait_for_a_redraw(kflame: &Process) {
    let written = || kflame.path(SUMMARY).metadata().ok()?.modified().ok();
    let before = written();
    assert!(eventually(|| written() > before), "no redraw by {kflame}");
}

#[test]
fn the_highest_hit_rate_on_every_cpu() {
    guest_only!();
    let trial = Trial::begin(600);
    let watcher = Watcher::start("kft_leaf -o out.svg -o out.pb.gz");
    let blows = hammer::with_rests(Duration::ZERO, &trial.driver, || {
        trial.repeat(&[&watcher.process], |_| sleep(Duration::from_millis(1200)));
    });
    let report = watcher.stop();
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    let summary = &report.summary;
    if !ARM64 {
        assert!(summary.remembered > summary.hits / 2, "{report}");
        assert!(summary.audited > 0, "{report}");
    }
    trial.end();
}

#[test]
#[ignore = "takes minutes in an emulator; `cargo xtask soak` runs it"]
fn every_function_at_once() {
    guest_only!();
    if !kernel::backends().contains(&"kprobe-multi") {
        return note("skipped: only kprobe-multi can hook every function");
    }
    let trial = Trial::begin(30);
    let watcher = Watcher::start("'*' -n 2");
    // The first redraws take the memory that later ones reuse, and here each lasts for seconds.
    let round = |_| {
        trial.driver.run("chain 100");
        wait_for_a_redraw(&watcher.process);
    };
    (0..WARM_UP_REDRAWS).for_each(round);
    trial.repeat(&[&watcher.process], round);
    let report = watcher.stop();
    tell(report.run.stderr.trim_end());
    assert!(report.summary.targets.len() > 10_000, "{}", report.run);
    trial.assert_counted_every_call(&report);
    trial.end();
}

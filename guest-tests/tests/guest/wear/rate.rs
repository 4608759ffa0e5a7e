//! As many hits as the machine can make, on one function and on all of them.

use std::thread::sleep;
use std::time::Duration;

use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::{guest_only, kernel, note};

use super::hammer;
use super::trial::{Trial, tell};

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
    let books = &report.summary;
    assert!(books.remembered > books.hits / 2, "{report}");
    assert!(books.audited > 0, "{report}");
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
    trial.repeat(&[&watcher.process], |_| {
        trial.driver.run("chain 100");
        sleep(Duration::from_secs(1));
    });
    let report = watcher.stop();
    tell(report.run.stderr.trim_end());
    assert!(report.summary.targets.len() > 10_000, "{}", report.run);
    trial.assert_counted_every_call(&report);
    trial.end();
}

//! Tasks that take the CPUs from one another, inside the probes too.

use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::{crowd, guest_only};

use super::trial::Trial;

#[test]
fn tasks_that_preempt_one_another() {
    guest_only!();
    let trial = Trial::begin(60);
    let watchers = Watcher::start_all(["kft_leaf", "kft_leaf kft_chain_* --unwind kernel"]);
    let timers = Timers::start(["cost kft_chain_outer kft_leaf --json"]);
    let processes = Vec::from_iter(watchers.iter().map(|it| &it.process));
    trial.repeat(&processes, |_| {
        crowd::run(20, || trial.driver.run("chain 10"));
    });
    let timed = timers.stop().remove(0);
    for report in Watcher::stop_all(watchers) {
        trial.assert_counted_every_call(&report);
    }
    let calls = ["kft_chain_outer", "kft_leaf"].map(|it| timed.row(it, "wall").calls);
    assert_eq!(calls, [trial.leaf_calls(); 2], "{timed}");
    trial.end();
}

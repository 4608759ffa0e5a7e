//! Code that comes and goes beneath kflame, and other tracers on its function.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{bpf, guest_only};

use super::hammer;
use super::trial::{Trial, tell};

const CALLS: u64 = 40;

#[test]
fn modules_and_programs_at_reused_addresses() {
    guest_only!();
    let trial = Trial::begin(30);
    let watcher = Watcher::start(&format!("kft_leaf {} --audit 64", bpf::HELPER));
    let (mut expected, mut addresses) = (Vec::new(), [BTreeSet::new(), BTreeSet::new()]);
    let mut round = || {
        for (letter, addresses) in ['a', 'b'].into_iter().zip(&mut addresses) {
            addresses.insert(trial.driver.visit(letter, CALLS));
            expected.push((format!("plug_{letter}_call"), 2 * CALLS));
            let program = format!("visitor_{letter}");
            bpf::run_once(&program, CALLS as u32).unwrap();
            expected.push((program, CALLS));
        }
        addresses[0].intersection(&addresses[1]).count()
    };
    let blows = hammer::during(&trial.driver, || {
        let mut shared = 0;
        trial.repeat(&[&watcher.process], |_| shared = round());
        let more = (0..10).map(|_| round());
        let shared = [shared].into_iter().chain(more).find(|&it| it > 0);
        let shared = shared.expect("the kernel never reused a module's address");
        tell(&format!("both modules have had {shared} addresses"));
    });
    let report = watcher.stop();
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    let visitors = report.stacks.avoiding("kft_write").cut(2);
    report.assert_same(&visitors.outermost_names(), &expected.into_iter().collect());
    trial.end();
}

#[test]
fn two_kflames_and_function_graph_on_one_function() {
    guest_only!();
    let trial = Trial::begin(30);
    let watchers = Watcher::start_all(["kft_leaf", "kft_leaf --backend kprobe --audit 64"]);
    let blows = hammer::during(&trial.driver, || {
        trial.repeat(&[&watchers[0].process, &watchers[1].process], |_| {
            let graph = Tracer::function_graph(&["kft_leaf", "kft_chain_middle"]);
            sleep(Duration::from_millis(300));
            drop(graph);
            sleep(Duration::from_millis(300));
        });
    });
    for report in Watcher::stop_all(watchers) {
        trial.assert_counted_every_call(&report);
        blows.assert_all_in(&report);
    }
    trial.end();
}

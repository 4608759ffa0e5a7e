//! An audit catches a remembered stack that has been made wrong, and owns up to the damage.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::known_stacks::KnownStacks;
use kflame_guest_tests::process::eventually;
use kflame_guest_tests::report::Report;
use kflame_guest_tests::{guest_only, load};

/// Audits fall at random, so several runs watch the same hits.
const SPARSE_AUDITS: [u32; 4] = [50; 4];

/// Calls the leaf by two stacks, and keeps the true counts.
struct Calls {
    driver: Driver,
    chains: u64,
    recursions: u64,
}

impl Calls {
    fn make(&mut self, chains: u64, recursions: u64) {
        self.driver.run(&format!("chain {chains}"));
        self.driver.run(&format!("recurse {recursions} 1"));
        self.chains += chains;
        self.recursions += recursions;
    }
}

/// Runs `workload` under a kflame for each of `audits`, all of which take chains for recursions.
fn with_a_wrong_table(audits: &[u32], workload: fn(&mut Calls)) -> (Calls, Vec<Report>) {
    let mut calls = Calls {
        driver: Driver::load(),
        chains: 0,
        recursions: 0,
    };
    let watchers = Watcher::start_all(
        audits
            .iter()
            .map(|audit| format!("kft_leaf -n 2 --audit {audit}")),
    );
    let on_one_cpu = || {
        load::pin_to(0).unwrap();
        let tables: Vec<KnownStacks> = watchers
            .iter()
            .map(|watcher| KnownStacks::of(&watcher.process))
            .collect();
        let learned = eventually(|| {
            calls.make(4, 4);
            tables.iter().all(|table| table.counters().len() == 2)
        });
        assert!(learned, "the two stacks were never remembered");
        // Gets past the first audits, which would catch the fault at once on this CPU.
        calls.make(10, 10);
        for table in &tables {
            let counters = table.counters();
            table.misdirect(counters[0], counters[1]);
        }
        workload(&mut calls);
    };
    std::thread::scope(|scope| drop(scope.spawn(on_one_cpu)));

    let stop = |watcher: Watcher| {
        let run = watcher.process.stop_by(libc::SIGINT);
        run.assert_says(&["disagreed", "suspect", "--unwind kernel"]);
        let report = Report::read_with_any_audits(run);
        assert!(report.summary.audit_mismatches >= 1, "{report}");
        assert_eq!(
            report.summary.counted,
            calls.chains + calls.recursions,
            "{report}"
        );
        report
    };
    let reports = watchers.into_iter().map(stop).collect();
    (calls, reports)
}

#[test]
fn misplaced_hits_are_suspect() {
    guest_only!();
    let (calls, reports) = with_a_wrong_table(&SPARSE_AUDITS, |calls| calls.make(1500, 100));
    let misplaced =
        |report: &Report| report.stacks.through("kft_recurse").total() - calls.recursions;
    assert!(
        reports.iter().any(|report| misplaced(report) > 0),
        "the fault misplaced nothing"
    );
    for report in &reports {
        let (misplaced, summary) = (misplaced(report), &report.summary);
        assert!(
            (misplaced..=summary.remembered).contains(&summary.suspect),
            "{misplaced} hits were misplaced by {report}"
        );
    }
}

#[test]
fn auditing_every_hit_keeps_the_profile_exact() {
    guest_only!();
    let (calls, reports) = with_a_wrong_table(&[1], |calls| calls.make(500, 300));
    reports[0].assert_stacks(&driver::stacks(&[
        ("kft_chain_inner;kft_leaf", calls.chains),
        ("kft_recurse;kft_leaf", calls.recursions),
    ]));
}

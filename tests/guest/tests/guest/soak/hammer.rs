//! Calls the test driver's leaf as fast as every CPU can.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::load;
use kflame_guest_tests::report::Report;

use super::trial::is_full_form;

/// The calls of one batch: by one stack, and spread over several.
const CHAINED: u64 = 1000;
const SPREAD: u64 = 64;
const DISTINCT: u64 = 16;

/// The calls that were made.
pub struct Blows {
    batches: u64,
}

/// An emulated CPU that is busy slows the other, so the short form rests between batches.
pub fn during(driver: &Driver, work: impl FnOnce()) -> Blows {
    let rest = Duration::from_millis(if is_full_form() { 0 } else { 50 });
    with_rests(rest, driver, work)
}

pub fn with_rests(rest: Duration, driver: &Driver, work: impl FnOnce()) -> Blows {
    let (done, batches) = (&AtomicBool::new(false), &AtomicU64::new(0));
    let hammer = move |cpu| {
        // SAFETY: nice takes no pointers. On Linux it changes only this thread.
        unsafe { libc::nice(10) };
        while !done.load(Relaxed) {
            // A CPU that goes offline sheds its threads, and refuses them until it is back.
            let _ = load::pin_to(cpu);
            driver.run(&format!("chain {CHAINED}"));
            driver.run(&format!("spread {SPREAD} {DISTINCT}"));
            batches.fetch_add(1, Relaxed);
            thread::sleep(rest);
        }
    };
    thread::scope(|scope| {
        for cpu in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(move || hammer(cpu));
        }
        let outcome = catch_unwind(AssertUnwindSafe(work));
        done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    });
    Blows {
        batches: batches.load(Relaxed),
    }
}

impl Blows {
    /// Each of the calls is under its own stack. The depth must be 10 or more.
    #[track_caller]
    pub fn assert_all_in(&self, report: &Report) {
        report.assert_same(
            &report.stacks.through("kft_run_chain").cut(5),
            &driver::stacks(&[(CHAIN, self.batches * CHAINED)]),
        );
        report.assert_same(
            &report.stacks.through("kft_run_spread").cut(9),
            &driver::spread_stacks(self.batches * SPREAD, DISTINCT),
        );
    }
}

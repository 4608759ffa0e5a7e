//! What every scenario shares: its length, its random numbers, and the checks around it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::kernel::{self, TRACEFS};
use kflame_guest_tests::process::{Process, eventually};
use kflame_guest_tests::report::{FOLDED, Report};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{bpf, note};

use super::kernel_log::KernelLog;
use super::memory::Memory;

const SHORT_FORM: Duration = Duration::from_millis(1500);

pub struct Trial {
    pub driver: Driver,
    pub log: KernelLog,
    pub random: fastrand::Rng,
    pub fewest_rounds: u64,
    pub checks_memory: bool,
    length: Duration,
    leaf_calls_before: u64,
    attached_before: BTreeSet<String>,
}

/// Whether this is `cargo xtask soak`.
pub fn is_full_form() -> bool {
    std::env::var_os("KFLAME_SOAK_SEED").is_some()
}

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().expect("a whole number"))
}

impl Trial {
    /// The full form lasts `seconds`, unless it was given another length.
    pub fn begin(seconds: u64) -> Self {
        let driver = Driver::load();
        Self {
            log: KernelLog::from_now(),
            random: fastrand::Rng::with_seed(number("KFLAME_SOAK_SEED").unwrap_or(1)),
            length: match is_full_form() {
                true => Duration::from_secs(number("KFLAME_SOAK_SECONDS").unwrap_or(seconds)),
                false => SHORT_FORM,
            },
            fewest_rounds: 2,
            checks_memory: true,
            leaf_calls_before: driver.leaf_calls(),
            attached_before: attached(),
            driver,
        }
    }

    /// Repeats `round` for the scenario's length, and returns how often. The
    /// memory of the kernel and of each of `kflames` must stay flat meanwhile.
    #[track_caller]
    pub fn repeat(&self, kflames: &[&Process], mut round: impl FnMut(u64)) -> u64 {
        let (started, mut rounds) = (Instant::now(), 0);
        let mut memory = Memory::of(kflames, self.length);
        // A few rounds cannot tell warming up from a leak, which grows on through more of them.
        while rounds < self.fewest_rounds
            || started.elapsed() < self.length
            || (self.checks_memory && rounds < 12 && !memory.is_flat())
        {
            round(rounds);
            // Hundreds of suspends would fill the log before the end.
            self.log.assert_quiet();
            memory.measure();
            rounds += 1;
        }
        tell(&format!("{rounds} rounds in {:.1?}", started.elapsed()));
        if self.checks_memory {
            memory.assert_flat();
        }
        rounds
    }

    /// The driver's own count, since the scenario began.
    pub fn leaf_calls(&self) -> u64 {
        self.driver.leaf_calls() - self.leaf_calls_before
    }

    #[track_caller]
    pub fn assert_counted_every_call(&self, report: &Report) {
        let summary = &report.summary;
        tell(&format!(
            "{} hits, {} remembered, {} audited",
            summary.hits, summary.remembered, summary.audited
        ));
        assert_eq!(
            (report.counted_for("kft_leaf"), summary.lost),
            (self.leaf_calls(), 0),
            "{report}"
        );
    }

    #[track_caller]
    pub fn assert_nothing_attached(&self) {
        let left = || &attached() - &self.attached_before;
        assert!(eventually(|| left().is_empty()), "left: {:?}", left());
    }

    /// To be called once every kflame has ended.
    #[track_caller]
    pub fn end(self) {
        self.assert_nothing_attached();
        self.driver.wait_until_unpinned();
        if is_full_form() {
            kernel::assert_perf_unwinds();
        }
        self.log.assert_quiet();
    }
}

/// The live output, which must be whole.
pub fn so_far(kflame: &Process) -> Stacks {
    Stacks::parse(&kflame.read(FOLDED).unwrap_or_default())
}

/// Prints a figure, in the full form.
pub fn tell(text: &str) {
    if is_full_form() {
        note(&format!("  {text}"));
    }
}

/// Everything that a tracer can leave in the kernel.
fn attached() -> BTreeSet<String> {
    let mut all = kernel::hooked_functions();
    all.extend(bpf::program_ids().iter().map(|id| format!("program {id}")));
    all.extend(bpf::map_ids().iter().map(|id| format!("map {id}")));
    let definitions = format!("{TRACEFS}/dynamic_events");
    for list in ["/sys/kernel/debug/kprobes/list", &definitions] {
        all.extend(kernel::read(list).lines().map(str::to_owned));
    }
    all
}

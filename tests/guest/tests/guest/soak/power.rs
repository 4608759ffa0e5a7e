//! CPUs that go offline and come back, and a machine that suspends and resumes.

use kflame_guest_tests::kernel::{self, Setting};
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::process::{Process, eventually, shell};
use kflame_guest_tests::timing::Timed;
use kflame_guest_tests::{guest_only, load};

use super::hammer;
use super::trial::{Trial, so_far};
use crate::programs::{self, FILTER, Loaded};

const CULPRIT_FAULTS: u64 = 40;

fn attach<const N: usize>(each: [&str; N]) -> [Process; N] {
    let with_outputs = |args| kflame::with_outputs(&format!("{args} --interval 200ms"));
    let mut processes = kflame::attach_all(each.map(with_outputs)).into_iter();
    each.map(|_| processes.next().unwrap())
}

/// Runs a BPF program on CPU 1, and on no other, until `top` has a new sample of it.
fn assert_top_samples_cpu_1(top: &Process) {
    let samples = || so_far(top).filter(|stack| stack.contains(FILTER)).total();
    let before = samples();
    let is_back = eventually(|| {
        shell(&format!("taskset -c 1 {}", programs::run_filter(500))).assert_exit(0);
        samples() > before
    });
    assert!(is_back, "CPU 1 is not sampled by {top}");
}

fn offline() -> Setting {
    Setting::file("/sys/devices/system/cpu/cpu1/online", "0", "1")
}

#[test]
fn cpus_going_offline_and_online() {
    guest_only!();
    let mut trial = Trial::begin(30);
    trial.log.allows_notices = true;
    let loaded = Loaded::new();
    let away_at_the_start = offline();
    let script = format!("exec $KFLAME bpf dump {FILTER} --json --sample 86400 -F 99");
    let mut dump = Process::shell(&script);
    let [callers, cost, faults, timer, top] = attach([
        "callers kft_leaf",
        "cost kft_toll kft_culprit --counters page-faults --metric page-faults",
        "sample --event page-faults --under kft_write",
        "sample -F 49 --under kft_write -n 1",
        "bpf top -F 99",
    ]);
    dump.wait_for_line("stderr", "sampling for");
    drop(away_at_the_start);

    let counting = [&cost, &faults];
    // kflame takes up a CPU at its next interval. From then on its figures must be exact again.
    let round = |round| {
        if round > 0 {
            drop(offline());
        }
        assert_top_samples_cpu_1(&top);
        let before = counting.map(|it| so_far(it).through("kft_toll").total());
        let is_back = eventually(|| {
            trial.driver.run_as("toll", 1, "toll 1 1");
            let now = counting.map(|it| so_far(it).through("kft_toll").total());
            now[0] > before[0] && now[1] > before[1]
        });
        assert!(is_back, "CPU 1 is not counted by {cost} or {faults}");
        trial.driver.run_as("culprit", 1, "culprit 1");
        let due = (round + 1) * CULPRIT_FAULTS;
        let found = || counting.map(|it| so_far(it).through("kft_culprit").total());
        // Frame pointers skip the caller of `__get_user_1`, so no sample of a fault names it.
        let named = if kflame_guest_tests::kernel::has_frame_pointers() {
            1
        } else {
            2
        };
        let is_exact = || found()[..named].iter().all(|&it| it == due);
        assert!(eventually(is_exact), "{:?} of {due}", found());
    };
    let blows = hammer::during(&trial.driver, || {
        trial.repeat(&[&callers, &cost, &faults, &timer], round);
    });

    let warning = ["CPU 1 went offline or came online"];
    Timed::read(cost.stop_by(libc::SIGINT))
        .run
        .assert_says(&warning);
    let [top, dump] = [top, dump].map(|process| process.stop_by(libc::SIGINT));
    for run in [&top, &dump] {
        run.assert_exit(0).assert_says(&warning);
    }
    let has_samples = |row| programs::number(row, "samples") > 0;
    assert!(dump.rows().iter().any(has_samples), "{dump}");
    drop(loaded);
    let watchers = [callers, faults, timer].map(|process| Watcher { process });
    let reports = Watcher::stop_all(watchers.into());
    trial.assert_counted_every_call(&reports[0]);
    blows.assert_all_in(&reports[0]);
    for sampled in &reports[1..] {
        assert!(sampled.summary.counted > 0, "{sampled}");
        sampled.run.assert_says(&warning);
    }
    trial.end();
}

#[test]
fn suspend_and_resume_with_the_tpm_driver_hooked() {
    guest_only!(Tpm);
    let mut trial = Trial::begin(30);
    trial.log.allows_notices = true;
    shell("insmod $KFLAME_TEST_MODULES/kflame_awake.ko && rmmod kflame_awake").assert_exit(0);
    let settings = [
        Setting::file("/sys/module/suspend/parameters/pm_test_delay", "0", "5"),
        Setting::file("/sys/power/pm_test", "devices", "none"),
    ];
    let [callers, driver] = attach(["callers tpm_transmit kft_leaf", "driver tpm --metric calls"]);
    let mut suspends = 0;
    let blows = hammer::during(&trial.driver, || {
        suspends = trial.repeat(&[&callers, &driver], |round| {
            // `core` goes as far as a real suspend, but for the firmware's part.
            let level = ["core", "devices"][round as usize % 2];
            kernel::write("/sys/power/pm_test", level);
            kernel::write("/sys/power/state", "mem");
            load::tpm_command(&load::GET_RANDOM, 0).unwrap();
        });
    });
    drop(settings);

    let (report, timed) = (
        Watcher { process: callers }.stop(),
        Timed::read(driver.stop_by(libc::SIGINT)),
    );
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    // Each suspend sends TPM2_Shutdown, and each round one command of its own.
    for stacks in [&report.stacks, &timed.stacks] {
        let commands = |caller| {
            let beneath = stacks.through(caller).cut(1);
            beneath.through("tpm_transmit").total()
        };
        let found = ["tpm_pm_suspend", "tpm_common_write"].map(commands);
        assert_eq!(found, [suspends; 2], "{report}{timed}");
    }
    trial.end();
}

//! `kflame leaks` finds what was not freed, to the byte, and nothing that was.

use std::thread;
use std::time::Duration;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::process::shell;
use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::{bpf, crowd, guest_only};

#[test]
fn planted_leaks_are_found_amid_a_load_that_frees_everything() {
    guest_only!();
    let driver = Driver::load();
    // SAFETY: sysconf has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let timers = Timers::start([format!("leaks --driver {}", driver::MODULE)]);
    driver.run_all(&["leak 3", "unleak", "leak 7"]);
    let rounds = crowd::run(8, || driver.run("churn 64"));
    let timed = timers.stop().remove(0);
    driver.run("unleak");

    let own = &timed.stacks;
    let planted = [
        "kft_leak_slab",
        "kft_leak_bulk",
        "kft_leak_vmalloc",
        "kft_leak_pages",
        "kft_leak_array",
    ];
    let expected = [
        128 + (32 << 10) + 1024 + 192,
        4 * 192,
        3 * page,
        (2 + 5 + 1 + 1) * page,
        3 * page,
    ]
    .map(|it| 7 * it);
    assert_eq!(
        planted.map(|it| own.through(it).total()),
        expected,
        "{timed}"
    );
    assert_eq!(own.avoiding("kft_run_leak").total(), 0, "{timed}");
    assert!(
        timed.stat("hits") > rounds * 64 * 8 && timed.stat("lost") == 0,
        "{timed}"
    );
}

#[test]
fn frees_are_seen_while_tasks_are_preempted_in_calls_on_bpf_maps() {
    guest_only!();
    let driver = Driver::load();
    let timers = Timers::start([format!("leaks --driver {}", driver::MODULE)]);
    driver.run("leak 100");
    bpf::while_maps_are_read(|| {
        // So that it wakes up, and preempts one of them.
        thread::sleep(Duration::from_millis(200));
        driver.run("unleak")
    });
    let timed = timers.stop().remove(0);
    assert!(timed.stat("hits") > 200, "{timed}");
    assert_eq!(timed.stacks.total(), 0, "{timed}");
}

#[test]
fn a_module_that_came_and_went_shows_what_it_left_behind() {
    guest_only!();
    let _driver = Driver::load();
    let file = std::env::var("KFLAME_TEST_MODULES").unwrap() + "/kflame_plug_a.ko";
    let timers = Timers::start([format!("leaks --driver {file} --follow-reload -n 2")]);
    shell(&format!("insmod {file} leak=2048 && rmmod kflame_plug_a")).assert_exit(0);
    let timed = timers.stop().remove(0);
    let direct = timed
        .stacks
        .filter(|it| it.starts_with("plug_a_init [kflame_plug_a];"));
    assert_eq!(direct.total(), 2048, "{timed}");
}

//! Output files and the status line, during a run and however it ends.

use std::fs::File;
use std::io::read_to_string;

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::process::eventually;
use kflame_guest_tests::report::{FOLDED, Report};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{bpf, guest_only, kernel};

use crate::terminal::Tmux;

fn chains(calls: u64) -> Stacks {
    driver::stacks(&[(CHAIN, calls)])
}

fn is_whole_svg(text: &str) -> bool {
    text.contains("<svg") && text.trim_end().ends_with("</svg>")
}

#[test]
fn files_are_replaced_while_it_runs() {
    guest_only!();
    let driver = Driver::load();
    let mut watcher = Watcher::start("kft_leaf -n 5 --interval 100ms -o live.svg");
    driver.run("chain 5");
    watcher.wait_for_total(5);
    let opened_earlier = File::open(watcher.process.path(FOLDED)).unwrap();

    driver.run("work 6");
    watcher.wait_for_total(11);
    watcher
        .process
        .wait_until("the picture shows the new caller", |process| {
            let Some(svg) = process.read("live.svg") else {
                return false;
            };
            assert!(is_whole_svg(&svg), "a torn picture from {process}");
            svg.contains("kft_in_work")
        });
    // A file that was rewritten in place would have changed under its reader.
    assert_eq!(
        Stacks::parse(&read_to_string(opened_earlier).unwrap()),
        chains(5)
    );
    watcher.stop();
}

#[test]
fn pictures_grow_from_the_hooked_function_unless_turned() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::start_all([
        "kft_leaf -o out.svg",
        "kft_leaf -o out.svg --orient callees",
    ]);
    driver.run("chain 5");
    driver.run("recurse 5 1");
    // The two stacks share both ends, and an end is drawn once where the picture is rooted.
    for (report, boxes) in Watcher::stop_all(watchers).iter().zip([[1, 2], [2, 1]]) {
        let svg = report.run.file("out.svg");
        assert!(is_whole_svg(&svg), "{report}");
        let count = |name| svg.matches(&format!("<title>{name} ")).count();
        assert_eq!(["kft_leaf", "kft_write"].map(count), boxes, "{report}");
    }
}

#[test]
fn sigint_and_sigterm_write_the_final_profile() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::start_all(["kft_leaf -n 5 --interval 10m"; 2]);
    driver.run("chain 9");
    for (watcher, signal) in watchers.into_iter().zip([libc::SIGINT, libc::SIGTERM]) {
        Report::read(watcher.process.stop_by(signal)).assert_stacks(&chains(9));
    }
}

#[test]
fn sigkill_leaves_nothing_attached_and_whole_files() {
    guest_only!();
    let driver = Driver::load();
    let programs_before = bpf::program_ids();
    let mut watchers = Watcher::for_each_backend("kft_leaf -n 5 --interval 100ms -o out.svg");
    let is_hooked = || kernel::hooked_functions().contains("kft_leaf");
    let has_programs = || !bpf::program_ids().is_subset(&programs_before);
    assert!(is_hooked() && has_programs());

    driver.run("chain 9");
    for watcher in &mut watchers {
        watcher.wait_for_total(9);
        watcher
            .process
            .wait_until("it has drawn", |process| process.path("out.svg").exists());
    }
    for watcher in watchers {
        let run = watcher.process.stop_by(libc::SIGKILL);
        assert_eq!(Stacks::parse(&run.file(FOLDED)), chains(9), "{run}");
        assert!(is_whole_svg(&run.file("out.svg")), "{run}");
    }
    assert!(eventually(|| !is_hooked()), "kft_leaf stays hooked");
    assert!(eventually(|| !has_programs()), "BPF programs stay loaded");
    assert_eq!(
        kernel::read(&format!("{}/dynamic_events", kernel::TRACEFS)),
        ""
    );
    driver.wait_until_unpinned();
}

#[test]
fn a_terminal_has_a_status_line_and_ctrl_c() {
    guest_only!();
    let driver = Driver::load();
    let binary = kflame::binary();
    let kflame = format!("{binary} callers kft_leaf -n 5 --interval 200ms -o {FOLDED}");
    let tmux = Tmux::start(
        120,
        &format!("trap : INT; {kflame}; echo status $?; exec cat"),
    );
    tmux.sees(&["attached"]);
    driver.run("chain 731");
    tmux.sees(&["731 hits"]);
    driver.run("chain 211");
    let screen = tmux.sees(&["942 hits"]);
    assert!(
        !screen.contains("731 hits"),
        "the line is not redrawn in place:\n{screen}"
    );

    tmux.press(&["C-c"]);
    let screen = tmux.sees(&["status "]);
    assert!(screen.contains("status 0"), "{screen}");
    assert_eq!(Stacks::parse(&tmux.0.read(FOLDED).unwrap()), chains(942));
}

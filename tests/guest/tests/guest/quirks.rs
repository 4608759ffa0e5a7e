//! Code and kernel interfaces that a naive hook gets wrong.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{events, guest_only, kernel};
use serde_json::json;

#[test]
fn a_call_that_runs_on_into_a_part_counts_once() {
    guest_only!();
    Driver::load();
    let report = kflame::profile("kft_split -n 2", &driver::script("split 10"));
    report.assert_stacks(&driver::stacks(&[
        ("kft_run_split;kft_split", 30),
        ("kft_run_split;kft_split.part.0", 10),
    ]));
}

#[test]
fn a_caller_is_kept_whose_call_lies_where_a_hook_would() {
    guest_only!();
    Driver::load();
    let expected = driver::stacks(&[("kft_run_early;kft_early_caller;kft_called_early", 8)]);
    for backend in kernel::backends() {
        for filter in ["", "--where '$retval == 0'"] {
            let args = format!("kft_called_early -n 3 --backend {backend} {filter}");
            kflame::profile(&args, &driver::script("early 8")).assert_stacks(&expected);
        }
    }
}

#[test]
fn the_caller_is_found_though_a_return_probe_has_replaced_its_address() {
    guest_only!();
    let driver = Driver::load();
    let truth = driver.truth(|| driver.run("recurse 8 3"));
    for attach in [Tracer::function_graph, Tracer::kprobes] {
        let watcher = Watcher::start("kft_leaf");
        let tracer = attach(&["kft_leaf"]);
        driver.run("recurse 8 3");
        drop(tracer);
        watcher.stop().assert_stacks(&truth);
    }
}

#[test]
fn returns_too_deep_for_the_kernel_are_counted_as_missed() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_fallible -n 1 --where '$retval >= 0'");
    driver.run("succeed 1 100");
    let report = watcher.stop();
    let summary = &report.summary;
    assert_eq!(
        summary.counted + summary.missed.expect("a count"),
        101,
        "{report}"
    );
}

#[test]
fn kflame_allocates_nothing_while_it_counts() {
    guest_only!();
    let report = kflame::profile(
        "tp:kmem:kmalloc",
        "ls -lR /sys/class >/dev/null; kflame-load mixed 1",
    );
    assert!(report.stacks.iter().count() > 20, "{report}");
    assert!(
        report.stacks.iter().all(|it| !it.0.contains("bpf_mem")),
        "{report}"
    );
    assert_eq!(report.summary.missed, Some(0), "{report}");
}

#[test]
fn events_reads_no_device_unasked() {
    guest_only!();
    let driver = Driver::load();
    let stream = events::during("kft_strings", || driver.run("strings"));
    let values = &stream.values()[0];
    assert_eq!(
        [&values["heap"], &values["stack"]],
        [&json!("heap"), &json!("stack")]
    );
    assert!(
        values["registers"]
            .as_str()
            .is_some_and(|it| it.starts_with("0xff")),
        "{values}"
    );
}

#[test]
fn a_system_call_event_has_only_the_fields_that_programs_get() {
    guest_only!();
    let args = "tp:syscalls:sys_enter_openat --where 'filename == \"/nowhere\"'";
    let stream = events::during(args, || drop(std::fs::File::open("/nowhere")));
    let values = stream.values();
    let names: Vec<_> = values[0].as_object().expect("one event").keys().collect();
    assert_eq!(names, ["__syscall_nr", "dfd", "filename", "flags", "mode"]);
    assert_eq!(
        values[0]["dfd"].as_i64().map(|it| it as i32),
        Some(libc::AT_FDCWD)
    );
}

#[test]
fn the_newest_system_calls_have_their_names() {
    guest_only!();
    let events = kernel::read(&format!("{}/available_events", kernel::TRACEFS));
    // The kernel's own events say which number is which call. Each of these fails on such arguments.
    for (number, name) in [
        (469, "file_setattr"),
        (470, "listns"),
        (471, "rseq_slice_yield"),
        (472, "fchroot"),
    ] {
        let args = format!("syscalls -e {name} --json -p {}", std::process::id());
        let mut each = vec![args];
        if events.contains(&format!("syscalls:sys_enter_{name}\n")) {
            each.push(events::events(&format!(
                "tp:syscalls:sys_enter_{name} --show __syscall_nr"
            )));
        }
        let processes = kflame::attach_all(each);
        // SAFETY: no argument is a valid pointer or descriptor.
        unsafe { libc::syscall(number, -1_i64, -1_i64, -1_i64, -1_i64, -1_i64) };
        for process in processes {
            let run = process.stop_by(libc::SIGINT);
            assert_eq!(run.stdout.matches(name).count(), 1, "{run}");
        }
    }
}

#[test]
fn no_variable_is_suggested() {
    guest_only!();
    let run = kflame::run("callers jiffie");
    let closest = run
        .assert_exit(1)
        .stderr
        .lines()
        .filter(|it| it.contains("closest"));
    let names: Vec<_> = closest.flat_map(|it| it.split([' ', ','])).collect();
    assert!(
        names.len() > 3 && !names.contains(&"jiffies") && !names.contains(&"jiffies_64"),
        "{run}"
    );
}

#[test]
fn a_rust_function_is_named_by_its_path() {
    guest_only!();
    Driver::load();
    let script = driver::script("rust 3");
    let expected = driver::stacks(&[("kflame_test::rust::caller;kft_leaf", 3)]);
    kflame::profile("kft_leaf -n 2", &script).assert_stacks(&expected);
    for target in [
        "kflame_test::rust::caller",
        "kflame_test:*::rust::*",
        "_RNvNtCs1234_11kflame_test4rust6caller",
    ] {
        let report = kflame::profile(&format!("{target} -n 1"), &script);
        report.assert_stacks(&driver::stacks(&[("kflame_test::rust::caller", 3)]));
    }
}

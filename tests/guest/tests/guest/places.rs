//! Offsets and lines as targets, and symbols and errors as values.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::process::shell;
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{guest_only, kflame};

fn refusals() -> String {
    format!(
        "for way in 1 2 3 3; do {}; done 2>/dev/null; true",
        driver::script("refuse 1 $way")
    )
}

#[test]
fn a_line_and_its_offset_count_the_calls_that_reach_them() {
    guest_only!();
    let _driver = Driver::load();
    let line = driver::line_with("origins.c", "third check");
    let run = kflame::run_with_lines(&format!("callers {line} -n 3"), &refusals());
    let stacks = Stacks::parse(&run.assert_exit(0).stdout);
    assert_eq!(
        stacks.without_offsets(),
        driver::stacks(&[("kft_run_refuse;kft_set_up;kft_validate", 2)]),
        "{run}"
    );
    let place = run
        .stdout
        .rsplit(';')
        .next()
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    kflame::profile(&format!("{place} -n 3 --where $context==task"), &refusals())
        .assert_stacks(&stacks);

    let blank = driver::line_with("origins.c", "#include");
    for (target, words) in [
        ("kft_validate+1", "no instruction starts there"),
        ("kft_validate+0x1000", "no instruction starts there"),
        (&blank, "the nearest line with code is"),
        ("no_such_file.c:1", "no debug file"),
        (&format!("{place} --where way==1"), "middle of the function"),
    ] {
        kflame::run_with_lines(&format!("callers {target}"), "true")
            .assert_exit(125)
            .assert_says(&[words]);
    }
}

#[test]
fn symbols_and_errnos_are_values() {
    guest_only!();
    let _driver = Driver::load();
    let script = ["timer 3", "delayed 2"].map(driver::script).join("; ");
    let report = kflame::profile(
        "tp:timer_expire_entry -n 1 --where 'function == kft_in_timer' --by function",
        &script,
    );
    let labels = report.stacks.map(|it| it.split(';').next().unwrap().into());
    assert_eq!(
        labels,
        Stacks::parse("function=kft_in_timer [kflame_test] 3\n"),
        "{report}"
    );

    let report = kflame::profile(
        "down_read --where 'sem == &kft_rwsem'",
        &driver::script("contend 4"),
    );
    assert_eq!(
        [
            report.stacks.total(),
            report.stacks.through("kft_run_contend").total()
        ],
        [4, 4],
        "{report}"
    );

    let script = format!(
        "{} 2>/dev/null; {}",
        driver::script("refuse 1 6"),
        refusals()
    );
    let run = kflame::run_script(
        "events kft_claim kft_validate --where '$retval == -EBUSY' --show $retval",
        &script,
    );
    assert!(
        run.stdout.lines().count() == 1 && run.stdout.ends_with(" $retval=-EBUSY\n"),
        "{run}"
    );
}

#[test]
fn a_tracepoints_fields_read_as_ftrace_prints_them() {
    guest_only!();
    let driver = Driver::load();
    let events = kflame::attach("events tp:kmem:kmalloc --where 'bytes_req == 777'");
    let ftrace = Ftrace::tracepoint("kmem/kmalloc");
    driver.run("allocate 1 777");
    let records = ftrace.stop_with_records("kmalloc");
    let record = records
        .iter()
        .find(|it| it.contains(" bytes_req=777 "))
        .unwrap();
    let run = events.stop_by(libc::SIGINT);
    for field in ["call_site=", "gfp_flags="] {
        let word = record.split(' ').find(|it| it.starts_with(field)).unwrap();
        // ftrace adds the function's size.
        let word = word.split('/').next().unwrap();
        assert!(
            run.stdout.contains(&format!(" {word} ")),
            "{record}, but {run}"
        );
    }

    shell("modprobe null_blk").assert_exit(0);
    let run = kflame::run_script(
        "events tp:block_rq_issue --show dev",
        "head -c 1 /dev/nullb0 >/dev/null",
    );
    let device = kflame_guest_tests::kernel::read("/sys/block/nullb0/dev").replace(':', ",");
    shell("rmmod null_blk").assert_exit(0);
    assert!(run.stdout.ends_with(&format!(" dev={device}")), "{run}");
}

#[test]
fn a_driver_names_the_modules_that_it_rests_on() {
    guest_only!();
    shell("modprobe nvme").assert_exit(0);
    let plain = kflame::run("list --driver nvme");
    let whole = kflame::run("list --driver nvme --include nvme_core:*");
    shell("modprobe -r nvme");
    plain
        .assert_exit(0)
        .assert_says(&["rests on", "--include", "nvme_core:*"]);
    assert!(
        whole.stdout.contains("[nvme_core]") && !whole.says("nvme_core:*"),
        "{whole}"
    );
}

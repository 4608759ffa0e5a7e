//! `kflame list --driver`, on kernels with no debug information.

use std::collections::BTreeSet;
use std::{env, fs};

use kflame_guest_tests::driver::{DEVICE, Driver, MODULE};
use kflame_guest_tests::kernel::{self, TRACEFS};
use kflame_guest_tests::process::Finished;
use kflame_guest_tests::{guest_only, kflame, note};

/// A kernel's build tree has its vmlinux.
const NO_DWARF: [&str; 6] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"cd /lib/modules/$(uname -r); ! [ -e build/vmlinux ] || mount --bind /bin/sh build/vmlinux; cd "$OLDPWD"; exec "$@""#,
    "sh",
];

fn list(args: &str) -> Finished {
    kflame::run_under(&NO_DWARF, &format!("list --driver {args}"), &[])
}

/// The name that opens each line, without a namesake's number.
fn names(text: &str) -> BTreeSet<&str> {
    let first = |line| str::split(line, [' ', '\t', '#']).next();
    text.lines().filter_map(first).collect()
}

/// Compilers number their copies of a function anew in each build.
fn source_names(text: &str) -> BTreeSet<&str> {
    let base = |name| str::split(name, '.').next();
    names(text).into_iter().filter_map(base).collect()
}

#[test]
fn the_built_in_tpm_driver_is_found_with_nothing_foreign() {
    guest_only!(Tpm);
    let release = kernel::release();
    let series = Vec::from_iter(release.split('.').take(2)).join(".");
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/stacks");
    let listed = |series| fs::read_to_string(format!("{folder}/tpm-functions-{series}.tsv"));
    let is_listed = listed(series.as_str()).is_ok();
    let Ok(truth) = listed(&series).or_else(|_| listed("6.12")) else {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "{folder} is missing");
        return note(&format!("skipped: {folder} is missing"));
    };
    let hookable = kernel::read(&format!("{TRACEFS}/available_filter_functions"));
    let truth = &source_names(&truth) & &source_names(&hookable);

    let run = list("tpm");
    run.assert_exit(0)
        .assert_says(&["address span", "inferred"]);
    let found = source_names(&run.stdout);
    // By another kernel's list, a function that is newer is known only by its name.
    let is_newer =
        |name: &str| !is_listed && ["tpm", "crb", "ppi"].iter().any(|it| name.contains(it));
    let foreign = Vec::from_iter(found.difference(&truth).filter(|it| !is_newer(it)));
    assert!(foreign.is_empty(), "{foreign:?}");
    let known = found.intersection(&truth).count();
    note(&format!("{known} of {} found", truth.len()));
    assert!(known * 181 >= truth.len() * 160, "{run}");
    assert_eq!(list("/dev/tpm0").assert_exit(0).stdout, run.stdout);
}

#[test]
fn a_profile_says_when_its_functions_are_a_guess() {
    guest_only!(X86);
    Driver::load();
    for (name, is_guess) in [
        ("rtc_cmos", true),
        ("kflame_test --exclude kft_[a-k]*", false),
    ] {
        let args = format!("driver {name} -o out.svg");
        let run = kflame::run_under(&NO_DWARF, &args, &["cat", "/proc/driver/rtc", DEVICE]);
        let picture = run.assert_exit(0).file("out.svg");
        assert_eq!(picture.contains("is a guess"), is_guess, "{run}");
    }
}

#[test]
fn other_built_in_drivers_are_found_by_sysfs_name_and_device() {
    guest_only!(X86);
    for (name, prefix, members) in [
        ("i8042", "i8042_", ["i8042_interrupt", "i8042_probe"]),
        ("rtc_cmos", "cmos_", ["cmos_read_time", "rtc_handler"]),
    ] {
        let run = list(name);
        let found = source_names(&run.assert_exit(0).stdout);
        assert!(members.iter().all(|it| found.contains(it)), "{run}");
        let typical = found.iter().filter(|it| it.contains(prefix)).count();
        assert!(typical * 4 >= found.len() * 3, "{run}");
    }
    assert!(names(&list("/dev/rtc0").stdout).contains("cmos_read_time"));
}

#[test]
fn a_module_has_all_that_ftrace_lists_for_it() {
    guest_only!();
    Driver::load();
    let hookable = kernel::read(&format!("{TRACEFS}/available_filter_functions"));
    let own = hookable.lines().filter(|it| it.ends_with("[kflame_test]"));
    let own = Vec::from_iter(own.filter(|it| it.starts_with("kft_"))).join("\n");
    assert!(names(&own).len() > 5, "{own}");

    let run = list(MODULE);
    run.assert_exit(0).assert_says(&["symbols of module"]);
    let missing = &names(&own) - &names(&run.stdout);
    assert!(missing.is_empty(), "{missing:?} {run}");
    assert!(run.stdout.lines().all(|it| it.ends_with("[kflame_test]")));

    let adjusted = list(&format!("{DEVICE} --include vfs_read --exclude kft_leaf"));
    let (before, after) = (names(&run.stdout), names(&adjusted.stdout));
    assert_eq!(&before - &after, ["kft_leaf"].into(), "{adjusted}");
    assert_eq!(&after - &before, ["vfs_read"].into(), "{adjusted}");
}

#[test]
fn a_file_of_another_build_is_refused() {
    guest_only!(Tpm);
    let run = list("tpm --vmlinux /bin/sh");
    run.assert_says(&["/bin/sh", "the running kernel's is"]);
    assert!(!run.status.success() && run.stdout.is_empty(), "{run}");
}

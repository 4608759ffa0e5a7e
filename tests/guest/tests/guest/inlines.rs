//! Inlined functions and lines in the test driver, judged by binutils' addr2line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::process::shell;
use kflame_guest_tests::{guest_only, kflame};
use kflame_profile::{Frame, Profile};
use tempfile::TempDir;

const MODULE: &str = "$KFLAME_TEST_MODULES/kflame_test.ko";

/// Runs `kflame ARGS` where the driver's file lies, and opens the profile that it saves.
fn saved(args: &str, command: &str) -> Profile {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.pb.gz");
    let args = format!("{args} -o {}", path.display());
    kflame::run_with_lines(&args, &driver::script(command)).assert_exit(0);
    let file = BufReader::new(File::open(path).unwrap());
    kflame_formats::read(file).unwrap().profile
}

fn place(name: &str, file_and_line: &str) -> String {
    format!("{name} {}", file_and_line.rsplit('/').next().unwrap())
}

/// The driver's part of each stack, with its count.
fn stacks(profile: &Profile) -> Vec<(Vec<&Frame>, u64)> {
    let stack = |(node, count)| {
        let mut ids = Vec::new();
        profile.path(node, &mut ids);
        let frames = ids.iter().map(|&it| profile.frame(it));
        let is_own = |it: &&Frame| it.module.as_deref() == Some(driver::MODULE);
        (frames.filter(is_own).collect(), count)
    };
    profile.stacks(profile.shown_metric).map(stack).collect()
}

fn text(frame: &Frame) -> String {
    let source = frame.source.as_ref();
    let source = source.map(|it| format!("{}:{}", it.file, it.line));
    place(&frame.name, &source.unwrap_or_default())
}

/// What addr2line says of a function's byte, outermost first.
fn reference(symbols: &str, function: &str, offset: u64) -> Vec<String> {
    let ending = format!(" {function}");
    let symbol = symbols.lines().find(|it| it.ends_with(&ending)).unwrap();
    let address = u64::from_str_radix(&symbol[..16], 16).unwrap() + offset;
    let run = shell(&format!("addr2line -if -j .text -e {MODULE} {address:x}"));
    let lines: Vec<_> = run.assert_exit(0).stdout.lines().collect();
    // On arm64 a function starts with room for its hook, which has no line.
    let level = |pair: &[&str]| {
        place(
            pair[0],
            &pair[1].split(' ').next().unwrap().replace("??:?", ""),
        )
    };
    lines.chunks(2).rev().map(level).collect()
}

#[test]
fn frames_gain_what_addr2line_finds() {
    guest_only!();
    let _driver = Driver::load();
    let profile = saved("callers kft_leaf --inlines always --offsets", "inlined 3");
    let nm = shell(&format!("nm {MODULE}"));
    let symbols = &nm.assert_exit(0).stdout;
    let mut found = BTreeMap::new();
    for (frames, count) in stacks(&profile) {
        let real = frames.iter().filter(|it| !it.inlined);
        let expected =
            real.flat_map(|it| reference(symbols, &it.name, it.offset.map_or(0, |it| it - 1)));
        let texts: Vec<_> = frames.iter().map(|it| text(it)).collect();
        assert_eq!(texts, expected.collect::<Vec<_>>());
        let names: Vec<_> = frames.iter().map(|it| it.name.as_str()).collect();
        found.insert(names.join(";"), count);
    }
    let expected = [
        "kft_write;kft_run_inlined;kft_inlined_outer;kft_inlined_inner;kft_leaf",
        "kft_write;kft_run_inlined;kft_leaf",
    ];
    assert_eq!(found, expected.map(|it| (it.to_owned(), 3)).into());
}

#[test]
fn a_namesake_gets_its_own_line_and_offsets_are_dropped() {
    guest_only!();
    let _driver = Driver::load();
    let profile = saved("cost kft_leaf --metric calls --inlines always", "second 2");
    let [(frames, 2)] = &stacks(&profile)[..] else {
        panic!("{:?}", stacks(&profile));
    };
    let namesake = frames.iter().find(|it| it.name == "kft_namesake").unwrap();
    assert!(text(namesake).contains(" namesake_second.c:"), "{frames:?}");
    assert!(profile.frames().iter().all(|it| it.offset.is_none()));
}

#[test]
fn the_vmlinux_of_another_build_is_refused() {
    guest_only!();
    let run = kflame::run("callers vfs_read -d 1 --vmlinux /bin/sh");
    run.assert_exit(1)
        .assert_says(&["/bin/sh", "the running kernel's is"]);
}

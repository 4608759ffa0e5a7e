//! Inlined functions and lines in the test driver, judged by binutils' addr2line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::process::shell;
use kflame_guest_tests::{guest_only, kflame};
use kflame_profile::{Frame, Profile};
use serde_json::Value;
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

/// Runs a script in a new folder, and gives its standard output.
fn in_new_folder(script: &str) -> String {
    let folder = TempDir::new().unwrap();
    let run = shell(&format!("set -e; cd {}; {script}", folder.path().display()));
    run.assert_exit(0).stdout.clone()
}

#[test]
fn a_profile_from_a_board_gains_the_lines_that_a_run_with_debug_files_has() {
    guest_only!();
    let _driver = Driver::load();
    let folder = TempDir::new().unwrap();
    let [board, desk] = ["board", "desk"].map(|it| format!("{}/{it}", folder.path().display()));
    let script = [driver::script("inlined 3"), driver::script("second 2")].join("; ");
    // The kernel's own frames gain lines too, where it has its vmlinux.
    let vmlinux = in_new_folder("realpath -e /lib/modules/$(uname -r)/build/vmlinux || true");
    let vmlinux = String::from_iter(vmlinux.lines().map(|it| format!(" --vmlinux {it}")));
    let run = |args: String| {
        let run = kflame::run_with_lines(&args, &script);
        run.assert_exit(0);
    };
    let view = |args: &str| in_new_folder(&format!("$KFLAME view {args}"));
    for command in ["callers kft_leaf -n 127", "cost kft_leaf --metric calls"] {
        run(format!("{command} -o {board}.pb.gz -o {board}.folded"));
        run(format!("{command} --lines -o {desk}.folded{vmlinux}"));
        let read = |path: &str| std::fs::read_to_string(format!("{path}.folded")).unwrap();
        assert_eq!(view(&format!("{board}.pb.gz")), read(&board));
        assert!(!read(&board).contains(['+', '(']), "{}", read(&board));
        let later = view(&format!(
            "{board}.pb.gz --lines --symfs $KFLAME_TEST_MODULES{vmlinux}"
        ));
        assert_eq!(later, read(&desk));
        for part in ["kft_inlined_inner (inlined) (", "namesake_second.c:"] {
            assert!(later.contains(part), "{later}");
        }
        assert_eq!(
            later.contains("vfs_write (fs/read_write.c:"),
            !vmlinux.is_empty()
        );
    }
}

#[test]
fn a_hooked_instruction_keeps_its_offset_and_gains_its_own_line() {
    guest_only!();
    let _driver = Driver::load();
    let symbols = in_new_folder(&format!("nm {MODULE}"));
    let callers = saved("callers kft_leaf --offsets -n 2", "inlined 1");
    let returns = callers.frames().iter().filter(|it| !it.inlined);
    let offset = returns.filter_map(|it| it.offset).min().unwrap();
    let target = format!("kft_run_inlined+{offset:#x}");
    let profile = saved(
        &format!("callers {target} -n 1 --inlines always"),
        "inlined 1",
    );
    let [(frames, 1)] = &stacks(&profile)[..] else {
        panic!("{:?}", stacks(&profile));
    };
    assert_eq!(frames[0].offset, Some(offset));
    let texts: Vec<_> = frames.iter().map(|it| text(it)).collect();
    assert_eq!(texts, reference(&symbols, "kft_run_inlined", offset));
}

/// The levels of a frame in JSON, as [`reference`] has them.
fn levels(source: &Value) -> Vec<String> {
    let level = |it: &Value| {
        let file = it["file"].as_str().unwrap();
        place(
            it["function"].as_str().unwrap(),
            &format!("{file}:{}", it["line"]),
        )
    };
    Vec::from_iter(source.as_array().into_iter().flatten().map(level))
}

#[test]
fn the_stacks_of_events_gain_lines() {
    guest_only!();
    let _driver = Driver::load();
    let symbols = in_new_folder(&format!("nm {MODULE}"));
    let events = |flags: &str| {
        let args = format!("events kft_leaf --stack -n 2 --lines {flags}");
        let run = kflame::run_with_lines(&args, &driver::script("inlined 1"));
        run.assert_exit(0).stdout.clone()
    };
    let json = events("--json --offsets");
    let first: Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    let caller = first["stack"][1].as_str().unwrap();
    let offset = caller.strip_prefix("kft_run_inlined+0x").unwrap();
    let offset = u64::from_str_radix(offset.split(' ').next().unwrap(), 16).unwrap();
    let expected = reference(&symbols, "kft_run_inlined", offset - 1);
    assert_eq!(
        (levels(&first["stack_source"][1]), expected.len()),
        (expected, 3)
    );

    let text = events("");
    let frames = text.lines().skip(2).take(3).map(|it| {
        let (label, line) = it.trim().split_once(" [kflame_test] at ").unwrap();
        place(label.trim_end_matches(" (inlined)"), line)
    });
    let mut frames = Vec::from_iter(frames);
    frames.reverse();
    assert_eq!(frames, levels(&first["stack_source"][1]));
}

#[test]
fn ranked_instructions_gain_lines() {
    guest_only!();
    let _driver = Driver::load();
    let symbols = in_new_folder(&format!("nm {MODULE}"));
    let ranking = |flags: &str| {
        let args = format!("sample --ips --under kft_run_inlined {flags}");
        let run = kflame::run_with_lines(&args, &driver::script("inlined 3000000"));
        run.assert_exit(0).stdout.clone()
    };
    let json = ranking("--json --lines");
    let rows = json
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    let rows = Vec::from_iter(rows.filter(|it| it["module"] == driver::MODULE));
    assert!(!rows.is_empty(), "{json}");
    for row in rows.iter().take(4) {
        let (function, offset) = (row["function"].as_str(), row["offset"].as_u64());
        let mut expected = reference(&symbols, function.unwrap(), offset.unwrap());
        expected.retain(|it| it.contains(':'));
        assert_eq!(levels(&row["source"]), expected, "{row}");
    }
    let table = ranking("--lines");
    let has_line = |it: &str| it.contains("[kflame_test]  ") && it.contains(".c:");
    assert!(
        table.contains("  SOURCE\n") && table.lines().any(has_line),
        "{table}"
    );
}

//! Profiles that were saved without debug files gain their lines later, as addr2line finds them.

use std::fs::File;
use std::process::Command;

use kflame_formats::pprof;
use kflame_objects::inlines::{DebugFiles, Expander, Innermost, Origin};
use kflame_profile::{Frame, Metric, Profile};

use crate::common::{Folder, printed};

const MAIN: &str = "volatile int port;
__attribute__((noipa)) void leaf(void) { port = 1; }
static inline __attribute__((always_inline)) void helper(void) {
    port = 2;
    leaf();
}
void work(void) {
    helper();
    port = 3;
    leaf();
    port = 4;
}
static __attribute__((noipa, used)) void twin(void) { port = 5; }
";
const SECOND: &str = "extern volatile int port;
static __attribute__((noipa, used)) void twin(void) { port = 6; }
";
const LOADED_AT: u64 = 0xffff_ffff_9ac0_0000;

/// A machine with this byte as the build id of its kernel, and the next as that of its module.
struct Board(u8);

impl Origin for Board {
    fn name(&self) -> &str {
        "the board"
    }
    fn release(&self) -> &str {
        "6.0-board"
    }
    fn build_id(&mut self, module: Option<&str>) -> Option<Vec<u8>> {
        Some(vec![0xab, self.0 + u8::from(module.is_some())])
    }
    fn namesakes(&self, frame: &Frame) -> Vec<u64> {
        let in_module = frame.module.iter();
        in_module.flat_map(|_| [LOADED_AT, LOADED_AT + 1]).collect()
    }
}

fn shell(folder: &Folder, script: &str) -> String {
    printed(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder.0),
    )
}

/// The build tree `tree` of board 1.
fn built() -> Folder {
    let folder = Folder::with(&[("tree/main.c", MAIN), ("tree/second.c", SECOND)]);
    let script = "cd tree; cc -O2 -g -fno-pie -c main.c second.c
                  ld --build-id=0xab01 -e work main.o second.o -o vmlinux
                  ld --build-id=0xab02 -r main.o second.o -o my-mod.ko";
    shell(&folder, script);
    folder
}

/// The start and size of the last function of that name.
fn symbol(folder: &Folder, name: &str) -> [u64; 2] {
    let line = shell(
        folder,
        &format!("nm -nS tree/vmlinux | grep ' {name}$' | tail -1"),
    );
    [0, 1].map(|it| u64::from_str_radix(line.split(' ').nth(it).unwrap(), 16).unwrap())
}

fn at(name: &str, offset: u64, module: Option<&str>) -> Frame {
    Frame {
        offset: Some(offset),
        module: module.map(Into::into),
        ..Frame::kernel(name)
    }
}

/// Saves these stacks as a run does that has no debug files. The nth has the count n.
fn record(folder: &Folder, name: &str, board: u8, innermost: Innermost, stacks: &[Vec<Frame>]) {
    let mut raw = Profile::new(vec![Metric::count("hits")]);
    let mut shown = raw.clone();
    for (stack, count) in stacks.iter().zip(1..) {
        let ids: Vec<_> = stack.iter().map(|it| raw.intern(it.clone())).collect();
        let node = raw.stack(&ids, false);
        raw.add(node, 0, count);
    }
    let mut expander = Expander::new(DebugFiles::none(Box::new(Board(board))), innermost, false);
    expander.keep_sites();
    expander.update(&raw, &mut shown);
    pprof::write(&shown, File::create(folder.path(name)).unwrap()).unwrap();
}

/// Folded text for one stack at each byte of `work`, by addr2line.
fn reference(folder: &Folder, suffix: &str) -> String {
    let [start, size] = symbol(folder, "work");
    let mut counts = std::collections::BTreeMap::<String, u64>::new();
    for offset in 0..size {
        let answer = shell(
            folder,
            &format!("addr2line -sif -e tree/vmlinux {:x}", start + offset),
        );
        let lines: Vec<_> = answer.lines().collect();
        let level = |(depth, it): (usize, &[&str])| {
            let mark = if depth > 0 { " (inlined)" } else { "" };
            format!("{}{mark} ({}){suffix}", it[0], it[1])
        };
        let levels: Vec<_> = lines.chunks(2).rev().enumerate().map(level).collect();
        *counts.entry(levels.join(";")).or_default() += offset + 1;
    }
    let lines = counts.iter().map(|(stack, it)| format!("{stack} {it}\n"));
    lines.collect()
}

fn record_each_byte(folder: &Folder, name: &str, innermost: Innermost, module: Option<&str>) {
    let past = u64::from(innermost == Innermost::Calling);
    let offsets = 0..symbol(folder, "work")[1];
    let stacks = Vec::from_iter(offsets.map(|it| vec![at("work", it + past, module)]));
    record(folder, name, 1, innermost, &stacks);
}

#[test]
fn every_sample_and_return_address_gains_what_addr2line_finds() {
    let folder = built();
    for (module, suffix) in [(None, ""), (Some("my_mod"), " [my_mod]")] {
        let expected = reference(&folder, suffix);
        assert!(
            expected.contains("helper (inlined) (main.c:5)"),
            "{expected}"
        );
        for innermost in [Innermost::Sampled, Innermost::Calling] {
            record_each_byte(&folder, "board", innermost, module);
            assert_eq!(folder.stdout("view board").lines().count(), 1);
            let ran = folder.run("view board --vmlinux tree/vmlinux --lines");
            assert_eq!((&*ran.stdout, &*ran.stderr), (&*expected, ""));
        }
        // Neither converting nor adding lines twice changes them.
        folder.stdout("view board -o copy.pb.gz");
        folder.stdout("view copy.pb.gz --vmlinux tree/vmlinux -o whole.pb.gz");
        assert_eq!(folder.stdout("view whole.pb.gz --lines"), expected);
        let again = folder.stdout("view whole.pb.gz --vmlinux tree/vmlinux --lines");
        assert_eq!(again, expected);
        folder.write("text", &expected);
        assert_eq!(folder.stdout("view text"), expected);
    }
}

#[test]
fn call_sites_are_merged_unless_offsets_are_asked_for() {
    let folder = built();
    let stack = |offset| vec![at("work", offset, None), Frame::kernel("leaf")];
    record(
        &folder,
        "board",
        1,
        Innermost::Calling,
        &[stack(5), stack(9)],
    );
    assert_eq!(folder.stdout("view board"), "work;leaf 3\n");
    let ran = folder.run("view board board --offsets");
    assert_eq!(ran.stdout, "work+0x5;leaf 2\nwork+0x9;leaf 4\n");
    assert_eq!(ran.stderr, "");
}

#[test]
fn namesakes_gain_their_own_lines_and_no_address_is_saved() {
    let folder = built();
    let twin = |namesake, module| {
        let frame = at("twin", 0, module);
        vec![Frame { namesake, ..frame }]
    };
    let stacks = [
        twin(LOADED_AT + (symbol(&folder, "twin")[0] & 0xfff), None),
        twin(LOADED_AT, Some("my_mod")),
        twin(LOADED_AT + 1, Some("my_mod")),
    ];
    record(&folder, "board", 1, Innermost::Sampled, &stacks);
    assert_eq!(
        folder.stdout("view board --vmlinux tree/vmlinux --lines"),
        "twin (second.c:2) 1\ntwin#1 (main.c:13) [my_mod] 2\ntwin#2 (second.c:2) [my_mod] 3\n"
    );
    // As text, or as the long run of set bits that a varint of it has.
    let dump = shell(&folder, "gzip -dc < board | od -An -v -tx1 | tr -d ' \n'");
    assert!(
        !dump.contains("ffffff") && !dump.contains("39616330"),
        "{dump}"
    );
}

#[test]
fn a_file_serves_only_its_own_build() {
    let folder = built();
    let stacks = [
        vec![at("leaf", 0, None)],
        vec![at("leaf", 0, Some("my_mod"))],
    ];
    record(&folder, "ours", 1, Innermost::Sampled, &stacks);
    record(&folder, "theirs", 7, Innermost::Sampled, &stacks);
    let cause = "for `theirs`: its build id is ab01, and the recorded kernel's is ab07";
    folder.assert_refused("view theirs --vmlinux tree/vmlinux", 1, cause);
    folder.assert_refused("diff ours theirs --vmlinux tree/vmlinux", 1, cause);

    folder.stdout("view ours theirs -o both.pb.gz");
    assert_eq!(
        folder.stdout("view both.pb.gz"),
        "leaf 2\nleaf [my_mod] 4\n"
    );
    let ran = folder.run("view both.pb.gz --vmlinux tree/vmlinux --lines");
    assert_eq!(
        ran.stdout,
        "leaf 1\nleaf (main.c:2) 1\nleaf (main.c:2) [my_mod] 2\nleaf [my_mod] 2\n"
    );
    assert!(ran.stderr.contains("no lines: vmlinux, my_mod"), "{ran:?}");
}

#[test]
fn a_comparison_has_the_inlined_functions_of_both_sides() {
    let folder = built();
    record_each_byte(&folder, "before", Innermost::Sampled, None);
    let rest = [vec![at("leaf", 0, None)]];
    record(&folder, "after", 1, Innermost::Sampled, &rest);
    assert!(!folder.stdout("diff before after").contains("helper"));
    let table = folder.stdout("diff before after --vmlinux tree/vmlinux");
    assert!(table.contains("helper (inlined)"), "{table}");
}

#[test]
fn a_profile_without_offsets_says_so() {
    let folder = built();
    crate::save_hits(&folder, "old", 3);
    let ran = folder.run("view old --vmlinux tree/vmlinux --lines");
    assert_eq!((ran.code, &*ran.stdout), (0, "outer;inner 3\n"));
    assert!(ran.stderr.contains("`old` cannot gain lines"), "{ran:?}");
}

#[test]
fn compressed_modules_are_read() {
    let folder = built();
    record_each_byte(&folder, "board", Innermost::Sampled, Some("my_mod"));
    let expected = reference(&folder, " [my_mod]");
    // As Kbuild runs them.
    let tools = [
        ("xz", "xz --check=crc32 --lzma2=dict=1MiB"),
        ("zst", "zstd -T0"),
        ("gz", "gzip -n"),
    ];
    for (ending, tool) in tools {
        let place = format!("{ending}/lib/modules/6.0-board/extra");
        let file = format!("{place}/my-mod.ko.{ending}");
        shell(
            &folder,
            &format!("mkdir -p {place}; {tool} < tree/my-mod.ko > {file}"),
        );
        let view = format!("view board --symfs {ending} --lines");
        assert_eq!(folder.stdout(&view), expected);
        shell(&folder, &format!("truncate -s 300 {file}"));
        let ran = folder.run(&view);
        assert!(
            ran.code == 0 && ran.stderr.contains("cannot be unpacked"),
            "{ran:?}"
        );
    }
}

#[test]
fn each_box_of_an_svg_names_its_own_lines() {
    let folder = Folder::with(&[]);
    let line = |name: &str, line| Frame {
        source: Some(kflame_profile::SourceLine {
            file: "<a>(b).c".into(),
            line,
        }),
        ..Frame::kernel(name)
    };
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    for (stack, count) in [
        (
            vec![
                Frame::marker("dd"),
                line("f", 1),
                line("f", 2),
                line("g", 7),
            ],
            3,
        ),
        (vec![Frame::marker("dd"), line("f", 3), line("h", 9)], 1),
    ] {
        let ids: Vec<_> = stack.into_iter().map(|it| profile.intern(it)).collect();
        let node = profile.stack(&ids, count == 1);
        profile.add(node, 0, count * 2);
        let node = profile.stack(&ids, false);
        profile.add(node, 0, count);
    }
    pprof::write(&profile, File::create(folder.path("run")).unwrap()).unwrap();
    let tooltips = |orient: &str| {
        let svg = folder.stdout(&format!("view run --orient {orient} --format svg"));
        let titles = svg
            .split("<title>")
            .filter_map(|it| it.split_once("</title>"));
        let titles = titles.map(|it| it.0.replace(";\n&lt;a&gt;[b].c", " "));
        let mut titles: Vec<_> = titles.filter(|it| it.starts_with("f ")).collect();
        titles.sort();
        titles
    };
    assert_eq!(
        tooltips("callees"),
        [
            "f (10 hits, 83.33% :1 90.0% :3 10.0%)",
            "f (2 hits, 16.67% :3)",
            "f (9 hits, 75.00% :2)"
        ]
    );
    assert_eq!(
        tooltips("callers"),
        [
            "f (3 hits, 25.00% :3)",
            "f (9 hits, 75.00% :1)",
            "f (9 hits, 75.00% :2)"
        ]
    );
}

//! `view` and `diff`, as a script uses them.

#[path = "../../../tests/fuzz/checks.rs"]
mod fuzz_checks;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use kflame_formats::pprof;
use kflame_profile::{Frame, Metric, Orientation, Profile, Unit};
use serde_json::Value;
use tempfile::TempDir;

struct Folder(TempDir);

#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::write(folder.0.path().join(name), text).unwrap();
        }
        folder
    }

    /// A profile of the stack `outer;inner`, with these metrics and values.
    fn save(&self, name: &str, values: &[(Metric, u64)], adjust: impl FnOnce(&mut Profile)) {
        let mut profile = Profile::new(values.iter().map(|it| it.0.clone()).collect());
        let frames = ["outer", "inner"].map(|name| profile.intern(Frame::kernel(name)));
        let node = profile.stack(&frames, false);
        for (index, (_, value)) in values.iter().enumerate() {
            profile.add(node, index, *value);
        }
        adjust(&mut profile);
        pprof::write(
            &profile,
            fs::File::create(self.0.path().join(name)).unwrap(),
        )
        .unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, args: &str) -> Ran {
        self.feed(Command::new(env!("CARGO_BIN_EXE_kflame")), args, b"")
    }

    fn feed(&self, mut command: Command, args: &str, input: &[u8]) -> Ran {
        command.args(args.split(' ')).current_dir(self.0.path());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn stdout(&self, args: &str) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    #[track_caller]
    fn assert_refused(&self, args: &str, code: i32, words: &str) {
        let ran = self.run(args);
        assert!(
            ran.code == code && ran.stderr.contains(words) && ran.stdout.is_empty(),
            "{ran:?}"
        );
    }
}

fn of_event(name: &str, event: &str) -> Metric {
    Metric {
        event: Some(event.into()),
        ..Metric::count(name)
    }
}

#[test]
fn files_of_any_kind_merge_in_any_order() {
    let folder = Folder::with(&[("a", "outer;inner 1\nother 2\n"), ("b", "other 0.5\n")]);
    let metrics = [
        (Metric::new("wall", Unit::Nanoseconds), 100),
        (Metric::count("calls"), 7),
    ];
    folder.save("timed", &metrics, |_| {});
    assert_eq!(folder.stdout("view a b a"), "other 4.5\nouter;inner 2\n");
    for files in ["a timed timed", "timed a timed"] {
        assert_eq!(
            folder.stdout(&format!("view {files}")),
            "other 2\nouter;inner 201\n"
        );
        assert_eq!(
            folder.stdout(&format!("view {files} --metric calls")),
            "other 2\nouter;inner 15\n"
        );
    }
}

#[test]
fn a_conversion_keeps_the_accounting_and_the_orientation() {
    let folder = Folder::with(&[]);
    folder.save("in", &[(Metric::count("hits"), 9)], |profile| {
        (profile.orientation, profile.duration) = (Orientation::Callers, Duration::from_secs(2));
        let accounting = &mut profile.accounting;
        (accounting.hits, accounting.counted, accounting.lost) = (10, 9, 1);
    });
    let ran = folder.run("view in in -o sum.pb.gz -o sum.html");
    assert!(
        ran.code == 0 && ran.stdout.is_empty() && ran.stderr.contains("2 lost"),
        "{ran:?}"
    );
    folder.stdout("view sum.pb.gz -o sum.svg --summary accounting");
    let accounting: Value = serde_json::from_str(&folder.read("accounting")).unwrap();
    assert_eq!(
        [
            &accounting["hits"],
            &accounting["lost"],
            &accounting["duration_ns"]
        ],
        [20, 2, 4_000_000_000_u64]
    );
    assert!(folder.read("sum.svg").contains("inverted = true"));
    assert!(folder.read("sum.html").contains("<html"));
}

#[test]
fn standard_input_is_read_without_root() {
    let folder = Folder::with(&[]);
    folder.save("in", &[(Metric::count("hits"), 3)], |_| {});
    let binary = folder.0.path().join("kflame");
    // Copied by another process, or a test that forks meanwhile would hold it open for writing.
    let copied = Command::new("cp")
        .arg(env!("CARGO_BIN_EXE_kflame"))
        .arg(&binary)
        .status();
    assert!(copied.unwrap().success());
    fs::set_permissions(folder.0.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let saved = fs::read(folder.0.path().join("in")).unwrap();
    for (args, input) in [("view", &saved[..]), ("view -", b"outer;inner 3")] {
        let mut command = Command::new(&binary);
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        assert_eq!(folder.feed(command, args, input).stdout, "outer;inner 3\n");
    }
}

#[test]
fn events_are_kept_apart() {
    let folder = Folder::with(&[]);
    let both = [("cycles:u", 1, 10), ("instructions", 2, 20)].map(|(event, samples, period)| {
        [
            (of_event("samples", event), samples),
            (of_event("period", event), period),
        ]
    });
    folder.save("both", both.as_flattened(), |_| {});
    folder.save(
        "clock",
        &[
            (of_event("samples", "cpu-clock"), 4),
            (of_event("period", "cpu-clock"), 40),
        ],
        |_| {},
    );
    for (args, count) in [
        ("both", 1),
        ("both --event cycles --metric period", 10),
        ("both both --event instructions", 4),
        ("both clock", 5),
    ] {
        assert_eq!(
            folder.stdout(&format!("view {args}")),
            format!("outer;inner {count}\n")
        );
    }
    folder.assert_refused("view both clock --metric period", 1, "do not add up");
    folder.assert_refused("view both --event branches", 2, "cycles:u, instructions");
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::with(&[("a", "f 1\n"), ("two", "f 1 2\ng 3 4\n")]);
    folder.save("hits", &[(Metric::count("hits"), 3)], |_| {});
    folder.save(
        "wall",
        &[(Metric::new("wall", Unit::Nanoseconds), 3)],
        |_| {},
    );
    for (args, code, words) in [
        (
            "view a missing -o out.svg",
            1,
            "cannot read `missing`: no such file",
        ),
        ("view .", 1, "is a directory"),
        ("view a -o out.png", 2, ".pb.gz"),
        ("view hits --metric wall", 2, "it has: hits"),
        ("view hits wall", 1, "do not add up"),
        ("view a two", 1, "is a comparison"),
        ("view - -", 2, "only once"),
        ("view --serve a", 2, "put --serve after it"),
        ("view a --costs", 1, "kflame cost"),
        ("diff a two", 1, "comparison already"),
        ("diff a a --normalise time", 1, "has no duration"),
    ] {
        folder.assert_refused(args, code, words);
    }
    assert!(!folder.0.path().join("out.svg").exists());
}

#[test]
fn a_difference_lists_the_largest_changes_first() {
    let folder = Folder::with(&[
        ("a", "main;steady 10\nmain;grew 5\nmain;gone 35\n"),
        ("b", "main;steady 20\nmain;grew 50\nmain;new 30\n"),
    ]);
    let expected = "\
function  self before  self after  self change  total before  total after  total change
gone               70           0   -70 (gone)            70            0    -70 (gone)
grew               10          50  +40 (+400%)            10           50   +40 (+400%)
new                 0          30    +30 (new)             0           30     +30 (new)
";
    assert_eq!(folder.stdout("diff a b -o d.svg -o d.pb.gz"), expected);
    assert!(folder.read("d.svg").contains("grew (+400%)"));
    let two_counts = "main;gone 70 0\nmain;grew 10 50\nmain;new 0 30\nmain;steady 20 20\n";
    assert_eq!(folder.stdout("diff a b -o -"), two_counts);
    assert_eq!(folder.stdout("view d.pb.gz"), two_counts);

    let row = folder.stdout("diff a b --normalise none --json --top 1");
    let row: Value = serde_json::from_str(&row).unwrap();
    assert_eq!(
        (&row["function"], &row["self_change"]),
        (&"grew".into(), &45.0.into())
    );
    assert_eq!(row["unit"], "count");
}

#[test]
fn only_events_that_measure_the_same_are_added() {
    let folder = Folder::with(&[]);
    for event in [
        "cycles",
        "cycles:pp",
        "cpu-clock",
        "task-clock",
        "instructions",
        "instructions:u",
    ] {
        let values = [
            (of_event("samples", event), 1),
            (of_event("period", event), 10),
        ];
        folder.save(event, &values, |_| {});
    }
    for files in [
        "cycles cycles:pp",
        "cycles cycles:pp --event cycles",
        "cpu-clock task-clock",
        "instructions instructions:u --event instructions",
    ] {
        folder.stdout(&format!("view {files} -o sum.pb.gz"));
        assert_eq!(folder.stdout("view sum.pb.gz"), "outer;inner 2\n");
        for args in ["sum.pb.gz", files] {
            let period = folder.stdout(&format!("view {args} --metric period"));
            assert_eq!(period, "outer;inner 20\n", "{files}");
        }
    }
    folder.assert_refused("view instructions cycles", 1, "do not add up");
    folder.assert_refused("diff cpu-clock instructions", 1, "do not add up");
}

#[test]
fn fractions_of_a_nanosecond_are_refused() {
    let folder = Folder::with(&[("half", "f 0.5\n")]);
    folder.save(
        "wall",
        &[(Metric::new("wall", Unit::Nanoseconds), 3)],
        |_| {},
    );
    for args in ["view wall half", "diff half wall"] {
        folder.assert_refused(args, 1, "counts with fractions");
    }
}

#[test]
fn a_file_that_was_cut_off_stays_marked() {
    let stacks: String = (0..5000).map(|n| format!("main;f{n} {n}\n")).collect();
    let folder = Folder::with(&[("stacks", &stacks)]);
    folder.stdout("view stacks -o whole.pb.gz");
    assert!(!folder.run("view whole.pb.gz").stderr.contains("not exact"));

    let mut wholes = vec![fs::read(folder.0.path().join("whole.pb.gz")).unwrap()];
    let recording = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../shared/data/perf/perf.data.callgraph-3.8"
    );
    match fs::read(recording) {
        Ok(bytes) => wholes.push(bytes),
        Err(error) if std::env::var_os("CI").is_some() => panic!("{recording}: {error}"),
        Err(error) => eprintln!("skipped the perf.data: {recording}: {error}"),
    }
    for whole in wholes {
        fs::write(folder.0.path().join("cut"), &whole[..whole.len() / 10 * 9]).unwrap();
        folder.stdout("view cut -o saved.pb.gz --inlines never");
        let ran = folder.run("view saved.pb.gz -o saved.svg");
        assert!(ran.stderr.contains("not exact: 1 damaged file"), "{ran:?}");
        assert!(folder.read("saved.svg").contains("1 damaged file"));
    }
}

/// A profile with one stack for each name.
fn save_functions(folder: &Folder, file: &str, names: &[&str]) {
    folder.save(file, &[(Metric::count("hits"), 0)], |profile| {
        for name in names {
            let frame = profile.intern(Frame::kernel(*name));
            let node = profile.stack(&[frame], false);
            profile.add(node, 0, 1);
        }
    });
}

#[test]
fn a_namesake_that_cannot_be_matched_gets_a_warning() {
    let folder = Folder::with(&[]);
    save_functions(&folder, "one", &["show", "other"]);
    save_functions(&folder, "two", &["show#1", "show#2", "other"]);
    for command in ["view", "diff"] {
        let warns = |files| {
            let ran = folder.run(&format!("{command} {files}"));
            ran.stderr.contains("several functions called `show`")
        };
        assert!(warns("one two") && !warns("two two") && !warns("one one"));
    }
}

#[test]
fn folded_text_that_is_not_read_as_it_stands_says_so() {
    let folder = Folder::with(&[("torn", "a 1\nb\n"), ("pairs", "cpu 1 5\ncpu 2 7\n")]);
    folder.assert_refused("view torn --summary - --format svg", 2, "add -o FILE");
    let summary = folder.stdout("view torn --summary /dev/stdout");
    let summary: Value = serde_json::from_str(&summary).unwrap();
    assert_eq!(summary["damaged_files"], 1);
    let ran = folder.run("view pairs --metric count");
    assert!(
        ran.stderr.contains("as a comparison") && !ran.stderr.contains("ignored"),
        "{ran:?}"
    );
}

#[test]
fn each_event_is_normalised_by_its_own_samples() {
    let folder = Folder::with(&[]);
    for (file, values) in [("a", [10, 1000]), ("b", [20, 0])] {
        let metrics = ["cycles", "faults"].map(|event| of_event("samples", event));
        let values: Vec<_> = metrics.into_iter().zip(values).collect();
        folder.save(file, &values, |_| {});
    }
    let ran = folder.run("diff a b --normalise calls");
    assert!(ran.stderr.contains("by 2.0000"), "{ran:?}");
    fs::write(folder.0.path().join("text"), "outer 2.5\n").unwrap();
    let ran = folder.run("diff text b --normalise calls");
    assert!(ran.stderr.contains("by 8.0000"), "{ran:?}");
}

#[test]
fn a_name_in_the_summary_stays_text() {
    let folder = Folder::with(&[]);
    let name = "f\u{9b}2J";
    folder.save("in.pb.gz", &[(Metric::count("hits"), 1)], |profile| {
        profile.accounting.backend = name.into();
    });
    let summary = folder.stdout("view in.pb.gz -o out.folded --summary -");
    assert!(!summary.contains('\u{9b}'), "{summary:?}");
    assert_eq!(
        serde_json::from_str::<Value>(&summary).unwrap()["backend"],
        name
    );
}

#[test]
fn the_fuzz_targets_pass_on_their_seeds() {
    fuzz_checks::folded(b"main;read 3\r\nmain;write [libc.so.6] 1.5\n");
    fuzz_checks::pprof(include_bytes!(
        "../../formats/tests/fixtures/version-1.pb.gz"
    ));
    fuzz_checks::perf_data(b"PERFILE2\x10\0\0\0\0\0\0\0");
}

fn save_hits(folder: &Folder, name: &str, hits: u64) {
    folder.save(name, &[(Metric::count("hits"), hits)], |profile| {
        (profile.accounting.hits, profile.accounting.counted) = (hits, hits);
    });
}

#[test]
fn the_caption_gives_a_width_that_the_hits_do_not_explain() {
    let folder = Folder::with(&[("more", "f 20\n")]);
    save_hits(&folder, "run", 3001);
    folder.stdout("view run -o alone.svg");
    folder.stdout("view run more -o merged.svg");
    assert!(!folder.read("alone.svg").contains("width is"));
    assert!(
        folder
            .read("merged.svg")
            .contains("width is hits, 3,021 in all")
    );
}

#[test]
fn small_changes_are_listed_but_rounding_is_not() {
    let folder = Folder::with(&[
        ("a", "f 1000000\n"),
        ("b", "f 1000400\n"),
        ("long", "f 49\ng 98\n"),
        ("short", "f 1\ng 2\n"),
    ]);
    let row = folder.stdout("diff a b --normalise none --json");
    assert_eq!(
        serde_json::from_str::<Value>(&row).unwrap()["self_change"],
        400.0
    );
    assert!(
        folder
            .stdout("diff a b --normalise none")
            .contains("+400 (<0.05%)")
    );
    let said = |args| folder.run(args).stderr;
    assert!(!said("diff a b --normalise none --top 0").contains("no function"));
    let scaled = said("diff long short");
    assert!(scaled.contains("no function has changed"), "{scaled}");
    assert!(
        scaled.contains("scaled the count of `long` by 0.0204"),
        "{scaled}"
    );
}

#[test]
fn a_difference_has_the_later_accounting_and_json_fit_for_a_terminal() {
    let folder = Folder::with(&[("a", "f 1\n"), ("b", "g\u{9b}\u{7f} 1\n")]);
    save_hits(&folder, "before", 3);
    save_hits(&folder, "after", 5);
    folder.stdout("diff before after --summary accounting");
    assert_eq!(
        serde_json::from_str::<Value>(&folder.read("accounting")).unwrap()["hits"],
        5
    );
    let rows = folder.stdout("diff a b --json");
    assert!(rows.contains(r#""g\u009b\u007f""#), "{rows:?}");
}

#[test]
fn flags_that_apply_to_no_file_get_a_warning() {
    let folder = Folder::with(&[("a", "f 1\n")]);
    save_hits(&folder, "run", 1);
    for (args, words) in [
        (
            "view run --vmlinux none --inlines always",
            "ignored --vmlinux, --inlines:",
        ),
        ("view a --event x", "ignored --event:"),
        ("diff a a --kallsyms none", "ignored --kallsyms:"),
    ] {
        let ran = folder.run(args);
        assert!(ran.code == 0 && ran.stderr.contains(words), "{ran:?}");
    }
    assert!(
        !folder
            .run("view a run --metric hits")
            .stderr
            .contains("ignored")
    );
    folder.assert_refused("view a -o missing/a.svg", 1, "nothing was done");
}

#[test]
fn a_file_is_served_with_its_names_for_folded_text() {
    struct Serving(Child);
    impl Drop for Serving {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    let folder = Folder::with(&[("a", "main;a\\x3bb 7\n")]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_kflame"));
    command
        .args(["view", "a", "--serve", "127.0.0.1:0"])
        .current_dir(folder.0.path());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut serving = Serving(command.spawn().unwrap());
    let mut lines = BufReader::new(serving.0.stderr.as_mut().unwrap()).lines();
    let url = lines.find_map(|line| Some(line.ok()?.split_once("http://")?.1.to_owned()));
    let (address, token) = url.as_ref().unwrap().split_once('/').unwrap();
    let get = |path: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let request = format!("GET /{token}{path} HTTP/1.1\r\nHost: {address}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert!(get("").contains("<html"));
    let message = get("since/0/0/0");
    for part in [r#""totals":[7]"#, r#""a;b""#, r#""a\\x3bb""#] {
        assert!(message.contains(part), "{part} in {message}");
    }
}

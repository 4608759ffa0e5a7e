//! `view` and `diff`, as a script uses them.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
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
fn a_conversion_keeps_the_books_and_the_orientation() {
    let folder = Folder::with(&[]);
    folder.save("in", &[(Metric::count("hits"), 9)], |profile| {
        (profile.orientation, profile.duration) = (Orientation::Callers, Duration::from_secs(2));
        let books = &mut profile.accounting;
        (books.hits, books.counted, books.lost) = (10, 9, 1);
    });
    let ran = folder.run("view in in -o sum.pb.gz -o sum.html");
    assert!(
        ran.code == 0 && ran.stdout.is_empty() && ran.stderr.contains("2 lost"),
        "{ran:?}"
    );
    folder.stdout("view sum.pb.gz -o sum.svg --summary books");
    let books: Value = serde_json::from_str(&folder.read("books")).unwrap();
    assert_eq!(
        [&books["hits"], &books["lost"], &books["duration_ns"]],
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
}

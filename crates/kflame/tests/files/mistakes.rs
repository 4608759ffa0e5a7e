//! What is refused, or only warned of.

use kflame_profile::Metric;
use serde_json::Value;

use crate::{Folder, save_hits, save_wall};

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::with(&[("a", "f 1\n"), ("two", "f 1 2\ng 3 4\n")]);
    folder.save("hits", &[(Metric::count("hits"), 3)], |_| {});
    save_wall(&folder);
    folder.write("empty", "");
    folder.write("log", "[    0.100000] smp: CPUs: 4\n");
    for (args, code, words) in [
        (
            "view a missing -o out.svg",
            1,
            "cannot read `missing`: no such file",
        ),
        ("view empty -o out.svg", 1, "it holds no stacks"),
        ("diff a log", 1, "no profile: line 1 is not a stack"),
        ("view .", 1, "is a directory"),
        ("view a -o out.png", 2, ".pb.gz"),
        ("view hits --metric wall", 2, "it has: hits"),
        ("view hits wall", 1, "do not add up"),
        ("view a two", 1, "is a comparison"),
        ("view --serve a", 2, "put --serve after it"),
        ("view a --costs", 1, "kflame cost"),
        ("diff a two", 1, "comparison already"),
        ("diff a a --normalise time", 1, "has no duration"),
    ] {
        folder.assert_refused(args, code, words);
    }
    assert!(!folder.path("out.svg").exists());
    let twice = folder.feed("view - -", b"f 1\n");
    assert_eq!(twice.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&twice.stderr).contains("only once"));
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
fn flags_that_apply_to_no_file_get_a_warning() {
    let folder = Folder::with(&[("a", "f 1\n")]);
    save_hits(&folder, "run", 1);
    for (args, words) in [
        (
            "view run --vmlinux none --inlines always",
            "`run` cannot gain lines",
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

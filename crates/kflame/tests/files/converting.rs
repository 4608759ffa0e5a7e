//! Reading a file, and writing it in another form.

use std::fs;
use std::time::Duration;

use kflame_profile::{Metric, Orientation};
use serde_json::Value;

use crate::common::{feed, shared};
use crate::{Folder, fuzz_checks};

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
    let accounting = folder.json("accounting");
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
    let saved = fs::read(folder.path("in")).unwrap();
    for (args, input) in [("view", &saved[..]), ("view -", b"outer;inner 3")] {
        let output = feed(&mut folder.command_without_root(args), input);
        assert_eq!(output.stdout, b"outer;inner 3\n", "{output:?}");
    }
}

#[test]
fn a_file_that_was_cut_off_stays_marked() {
    let stacks: String = (0..5000).map(|n| format!("main;f{n} {n}\n")).collect();
    let folder = Folder::with(&[("stacks", &stacks)]);
    folder.stdout("view stacks -o whole.pb.gz");
    assert!(!folder.run("view whole.pb.gz").stderr.contains("not exact"));

    let mut wholes = vec![fs::read(folder.path("whole.pb.gz")).unwrap()];
    wholes.extend(shared("perf.data.callgraph-3.8").map(|path| fs::read(path).unwrap()));
    for whole in wholes {
        folder.write("cut", &whole[..whole.len() / 10 * 9]);
        folder.stdout("view cut -o saved.pb.gz --inlines never");
        let ran = folder.run("view saved.pb.gz -o saved.svg");
        assert!(ran.stderr.contains("not exact: 1 damaged file"), "{ran:?}");
        assert!(folder.read("saved.svg").contains("1 damaged file"));
    }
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
        "../../../formats/tests/fixtures/version-1.pb.gz"
    ));
    fuzz_checks::perf_data(b"PERFILE2\x10\0\0\0\0\0\0\0");
}

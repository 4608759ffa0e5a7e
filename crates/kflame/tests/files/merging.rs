//! `view` on several files.

use kflame_profile::{Frame, Metric, Unit};

use crate::{Folder, of_event, save_hits, save_wall};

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
    save_wall(&folder);
    for args in ["view wall half", "diff half wall"] {
        folder.assert_refused(args, 1, "counts with fractions");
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

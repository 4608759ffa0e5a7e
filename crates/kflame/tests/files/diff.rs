//! `diff`.

use serde_json::Value;

use crate::{Folder, of_event, save_hits};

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
fn each_event_is_normalised_by_its_own_samples() {
    let folder = Folder::with(&[]);
    for (file, values) in [("a", [10, 1000]), ("b", [20, 0])] {
        let metrics = ["cycles", "faults"].map(|event| of_event("samples", event));
        let values: Vec<_> = metrics.into_iter().zip(values).collect();
        folder.save(file, &values, |_| {});
    }
    let ran = folder.run("diff a b --normalise calls");
    assert!(ran.stderr.contains("by 2.0000"), "{ran:?}");
    folder.write("text", "outer 2.5\n");
    let ran = folder.run("diff text b --normalise calls");
    assert!(ran.stderr.contains("by 8.0000"), "{ran:?}");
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
    assert_eq!(folder.json("accounting")["hits"], 5);
    let rows = folder.stdout("diff a b --json");
    assert!(rows.contains(r#""g\u009b\u007f""#), "{rows:?}");
}

//! `diff`.

use kflame_profile::{CallCost, Frame, Metric, Profile, Unit};
use serde_json::Value;

use crate::{Folder, of_event, save_hits};

#[test]
fn a_difference_lists_the_largest_changes_first() {
    let folder = Folder::with(&[
        ("a", "main;steady 10\nmain;grew 5\nmain;gone 35\n"),
        ("b", "main;steady 20\nmain;grew 50\nmain;new 30\n"),
    ]);
    let expected = "            self   self    self   total  total   total
function  before  after  change  before  after  change
gone          70      0    gone      70      0    gone
grew          10     50   +400%      10     50   +400%
new            0     30     new       0     30     new
(before is scaled by 2.000, to the same total)
";
    assert_eq!(
        folder.stdout("diff a b --normalise total -o d.svg -o d.pb.gz"),
        expected
    );
    assert!(folder.read("d.svg").contains("before is scaled by 2.000"));
    assert!(folder.read("d.svg").contains("grew (+400%)"));
    let two_counts = "main;gone 70 0\nmain;grew 10 50\nmain;new 0 30\nmain;steady 20 20\n";
    assert_eq!(folder.stdout("diff a b --normalise total -o -"), two_counts);
    assert_eq!(folder.stdout("view d.pb.gz"), two_counts);

    let row = folder.stdout("diff a b --json --top 1");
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
    assert!(ran.stderr.contains("by 2.000"), "{ran:?}");
    folder.write("text", "outer 2.5\n");
    let ran = folder.run("diff text b --normalise calls");
    assert!(ran.stderr.contains("by 8.000"), "{ran:?}");
}

#[test]
fn small_changes_are_listed_but_rounding_is_not() {
    let folder = Folder::with(&[
        ("a", "f 1000000\n"),
        ("b", "f 1000400\n"),
        ("long", "f 49\ng 98\n"),
        ("short", "f 1\ng 2\n"),
    ]);
    let row = folder.stdout("diff a b --json");
    assert_eq!(
        serde_json::from_str::<Value>(&row).unwrap()["self_change"],
        400.0
    );
    assert!(folder.stdout("diff a b").contains("1.00 M  1.00 M  <0.05%"));
    let said = |args| folder.run(args).stderr;
    assert!(!said("diff a b --top 0").contains("no function"));
    let scaled = said("diff long short --normalise total");
    assert!(scaled.contains("no function has changed"), "{scaled}");
    assert!(scaled.contains("before is scaled by 0.02041"), "{scaled}");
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

/// `probe` calls `reset`, which sleeps, and `spin`. Each of 100 calls takes these microseconds.
fn save_timed(folder: &Folder, name: &str, sleep: u64, spin: u64) {
    let wall = Metric::new("wall", Unit::Nanoseconds);
    folder.save(name, &[(wall, 0)], |profile: &mut Profile| {
        for (stack, each) in [
            ("probe;reset;msleep;schedule;__schedule", sleep),
            ("probe;spin", spin),
        ] {
            let frames =
                Vec::from_iter(stack.split(';').map(|it| profile.intern(Frame::kernel(it))));
            let node = profile.stack(&frames, false);
            profile.add(node, 0, each * 100_000);
        }
        for (function, each) in [("probe", sleep + spin), ("reset", sleep), ("spin", spin)] {
            profile.call_costs.push(CallCost {
                function: function.into(),
                metric: "wall".into(),
                calls: 100,
                total: each * 100_000,
                sum: each * 100_000,
                max: each * 1000,
                histogram: vec![(each * 1000, 100)].into(),
                ..CallCost::default()
            });
        }
    });
}

#[test]
fn timed_functions_are_ranked_by_their_measured_totals() {
    let folder = Folder::with(&[]);
    save_timed(&folder, "a", 3090, 100);
    save_timed(&folder, "b", 430, 400);
    let expected = "\
function            total  calls     mean      p99
reset     before   309 ms    100  3.09 ms  3.01 ms
          after   43.0 ms    100   430 us   430 us
          change     -86%            -86%     -86%
probe     before   319 ms    100  3.19 ms  3.19 ms
          after   83.0 ms    100   830 us   819 us
          change     -74%            -74%     -74%
spin      before  10.0 ms    100   100 us   100 us
          after   40.0 ms    100   400 us   400 us
          change    +300%           +300%    +300%
";
    assert_eq!(folder.stdout("diff a b -o d.svg"), expected);
    assert!(folder.read("d.svg").contains("as measured"));
    let row: Value = serde_json::from_str(&folder.stdout("diff a b --json --top 1")).unwrap();
    let found = ["total_before", "calls_after", "mean_change", "scale"].map(|it| row[it].as_f64());
    assert_eq!(found, [309e6, 100.0, -2.66e6, 1.0].map(Some));
}

#[test]
fn only_samples_are_compared_as_shares() {
    let folder = Folder::with(&[]);
    for (metric, is_scaled) in [
        (Metric::count("hits"), false),
        (Metric::count("samples"), true),
        (of_event("period", "cycles:pp"), true),
        (of_event("samples", "sched:sched_switch"), false),
    ] {
        folder.save("a", &[(metric.clone(), 100)], |_| {});
        folder.save("b", &[(metric, 50)], |_| {});
        let ran = folder.run("diff a b");
        assert_eq!(
            ran.stderr.contains("scaled by 0.5000"),
            is_scaled,
            "{ran:?}"
        );
        assert_eq!(ran.stdout.contains("-50%"), !is_scaled, "{ran:?}");
    }
}

#[test]
fn the_means_of_runs_are_compared_and_noise_is_marked() {
    let folder = Folder::with(&[]);
    for (name, sleep, spin) in [
        ("a1", 900, 100),
        ("a2", 1000, 130),
        ("a3", 1100, 100),
        ("b1", 500, 90),
        ("b2", 520, 120),
    ] {
        save_timed(&folder, name, sleep, spin);
    }
    let args = "diff a1 a2 a3 --after b1 b2";
    let table = folder.stdout(args);
    let changes = table
        .lines()
        .filter_map(|it| it.trim().strip_prefix("change"));
    let totals = Vec::from_iter(changes.filter_map(|it| it.split_whitespace().next()));
    assert_eq!(totals, ["-45%", "-49%", "~-4.5%"], "{table}");
    assert!(
        table.contains("means of 3 runs before and 2 after"),
        "{table}"
    );
    let rows = folder.stdout(&format!("{args} --json"));
    let rows = rows
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    let marks = Vec::from_iter(rows.take(3).map(|it| it["total_within_spread"].as_bool()));
    assert_eq!(marks, [false, false, true].map(Some));
    assert!(
        folder
            .stdout(&format!("{args} -o -"))
            .contains("probe;spin 11000000 10500000\n")
    );
    let mean_p99 = folder.stdout("diff a1 a3 --after b1 --json --top 1");
    let p99 = |args| {
        serde_json::from_str::<Value>(args).unwrap()["p99_before"]
            .as_f64()
            .unwrap()
    };
    let each = ["a1", "a3"].map(|it| folder.stdout(&format!("diff {it} b1 --json --top 1")));
    assert_eq!(p99(&mean_p99), (p99(&each[0]) + p99(&each[1])) / 2.0);
    // A run without the costs of its calls still has its stacks.
    folder.write("text", folder.stdout("view a1"));
    assert_eq!(folder.stdout("diff a1 text --after a1"), "");
    folder.assert_refused("diff a1 a2 b1", 2, "--after");
}

#[test]
fn runs_of_samples_vary_by_their_shares_and_not_their_lengths() {
    let folder = Folder::with(&[
        ("a1", "f 10\ng 90\n"),
        ("a2", "f 110\ng 890\n"),
        ("b1", "f 100\ng 400\n"),
    ]);
    let table = folder.stdout("diff a1 a2 --after b1 --normalise total");
    assert!(
        table.contains(" +83%") && table.contains("scaled by 0.9091"),
        "{table}"
    );
    assert!(folder.stdout("diff a1 a2 --after b1").contains("~+67%"));
}

#[test]
fn the_table_fits_a_commit_message() {
    let lines = |count: u64| {
        let line = |length: usize| format!("{} {count}\n", "x".repeat(length));
        String::from_iter([3, 20, 60, 200].map(line))
    };
    let folder = Folder::with(&[("a", &lines(999_999)), ("b", &lines(123_456_789_012))]);
    let table = folder.stdout("diff a b");
    assert!(table.lines().all(|it| it.len() <= 72), "{table}");
    assert_eq!(table.matches('x').count(), 283, "{table}");
}

#[test]
fn a_tracer_that_names_no_modules_meets_a_profile_that_does() {
    let folder = Folder::with(&[
        ("map", "@[\n    tpm_transmit+5\n    vfs_write+18\n]: 8\n"),
        ("own", "vfs_write;tpm_transmit [tpm] 2\n"),
    ]);
    assert_eq!(
        folder.stdout("diff map own -o -"),
        "vfs_write;tpm_transmit [tpm] 8 2\n"
    );
}

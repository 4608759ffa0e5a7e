//! The text that other tracers print.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use kflame_profile::{CallCost, Metric, Unit};
use serde_json::Value;

use crate::{Folder, fuzz_checks, of_event};

const GRAPH: &str = " 0)               |  outer() {
 0) + 30.000 us   |    inner();
 ------------------------------------------
 0)  a-1  =>  b-2
 ------------------------------------------

 0) + 10.000 us   |  inner();
 0)  b-2  =>  a-1
 0) + 50.000 us   |  }
";
const PERF: &str = "dd 7 5.000001: 1000 cycles:
\tffffffffc0000010 inner+0x1 ([tpm])
\tffffffff81000020 outer+0x1 ([kernel.kallsyms])

";
const BPFTRACE: &str = "@[\n    inner+5\n    outer+103\n]: 7\n";
const BCC: &str = "    inner\n    outer\n    -                cat (100)\n        7\n\n";
const ALL: [&str; 4] = [GRAPH, PERF, BPFTRACE, BCC];

#[test]
fn each_is_read_from_standard_input() {
    let folded = [
        "inner 10000\nouter 20000\nouter;inner 30000\n",
        "dd;outer;inner [tpm] 1\n",
        "outer;inner 7\n",
        "cat;outer;inner 7\n",
    ];
    for (text, folded) in ALL.into_iter().zip(folded) {
        let output = Folder::with(&[]).feed("view", format!("$ run it\n{text}$ ").as_bytes());
        assert!(output.stderr.is_empty(), "{output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stdout), folded);
    }
}

#[test]
fn a_graph_has_a_table_and_meets_a_profile_of_cost() {
    let folder = Folder::with(&[("graph", GRAPH)]);
    let rows = |args| -> Vec<Value> {
        let text = folder.stdout(args);
        (text.lines().map(|it| serde_json::from_str(it).unwrap())).collect()
    };
    folder.stdout("view graph -o graph.pb.gz");
    let table = rows("view graph.pb.gz --json");
    let inner = table.iter().find(|it| it["function"] == "inner").unwrap();
    let figures = ["calls", "total", "mean", "max"].map(|it| inner[it].as_f64().unwrap());
    assert_eq!(figures, [2.0, 40e3, 20e3, 30e3]);

    let wall = Metric::new("wall", Unit::Nanoseconds);
    folder.save("cost", &[(wall, 5000), (Metric::count("calls"), 1)], |it| {
        it.call_costs.push(CallCost {
            function: "inner".into(),
            metric: "wall".into(),
            calls: 1,
            total: 5000,
            ..CallCost::default()
        });
    });
    let changes = folder.stdout("diff graph cost");
    assert!(
        changes.contains("40.0 us") && changes.contains("5.00 us"),
        "{changes}"
    );
}

#[test]
fn they_merge_with_other_files() {
    let folder = Folder::with(&[("perf", PERF), ("bpftrace", BPFTRACE)]);
    folder.save("data", &[(of_event("samples", "cycles"), 2)], |_| {});
    let merged = folder.stdout("view data perf");
    assert_eq!(merged, "dd;outer;inner [tpm] 1\nouter;inner 2\n");
    for args in ["view perf bpftrace", "view bpftrace perf"] {
        assert_eq!(
            folder.stdout(args),
            "dd;outer;inner [tpm] 1\nouter;inner [tpm] 7\n"
        );
    }
}

#[test]
fn memory_stays_flat_at_ten_times_the_size() {
    for text in ALL {
        // The smaller graph must have more lines than are read ahead.
        let size = if text == GRAPH { 1_300_000 } else { 300_000 };
        let folder = Folder::with(&[]);
        let mut child = folder
            .command("view")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdin, part) = (child.stdin.take().unwrap(), text.repeat(size / text.len()));
        let mut peak_kib_after = |parts: usize| -> usize {
            (0..parts).for_each(|_| stdin.write_all(part.as_bytes()).unwrap());
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let (_, rest) = status.split_once("VmHWM:").unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        let (small, large) = (peak_kib_after(1), peak_kib_after(9));
        drop(stdin);
        assert!(child.wait_with_output().unwrap().status.success());
        assert!(large - small < 1024, "{small} KiB, then {large}: {text}");
    }
}

#[test]
fn the_fuzz_target_passes_on_every_cut_of_its_seeds() {
    for seed in ALL.map(str::as_bytes) {
        for at in 0..=seed.len() {
            fuzz_checks::tracers(&seed[..at]);
            fuzz_checks::tracers(&seed[at..]);
        }
    }
}

#[test]
fn damaged_text_invents_no_frame_and_no_time() {
    let sample = "dd 7 5.000001: 1 cycles:\n\tffffffff81000001 inner+0x1 ([kernel.kallsyms])\n\tffffffff81000101 outer+0x1 ([kernel.kallsyms])\n";
    let last_line = sample.rfind('\t').unwrap();
    let cuts = [8, 21, 31].map(|it| format!("{sample}\n{}", &sample[..last_line + it]));
    let [gap, warning] = ["[...]", "Lost 12 events"]
        .map(|it| format!("@[\n    a+5\n{it}\n    b+1\n]: 9\n{BPFTRACE}"));
    let cut_graph = "834 us    |    b();\n 1)               |  a() {\n 1)   0.500 us    |    b();\n 1)   1.000 us    |  }\n";
    let cut_stacks = cuts
        .iter()
        .map(|it| (&**it, "dd;inner 1\ndd;outer;inner 1\n"));
    for (text, expected) in cut_stacks.chain([
        (&*gap, "outer;inner 7\n"),
        (&*warning, "outer;inner 7\n"),
        (cut_graph, "a 500\na;b 500\n"),
    ]) {
        assert_eq!(
            Folder::with(&[("a", text)]).stdout("view a"),
            expected,
            "{text}"
        );
    }
}

#[test]
fn odd_but_whole_text_is_read_and_a_column_of_numbers_is_not() {
    let folder = Folder::with(&[
        (
            "relative",
            "sh \n\t           48c83 inner\n\t            1040 outer\n\n",
        ),
        ("timed", "12:00:01;main;f 3\n"),
        (
            "address",
            &BCC.replace("inner", "[unknown] [ffffffffc0aa1234]"),
        ),
        ("column", "Latency\n  12\n  15\n  19\n"),
    ]);
    assert_eq!(folder.stdout("view relative"), "sh;outer;inner 1\n");
    assert_eq!(folder.stdout("view timed"), "12:00:01;main;f 3\n");
    assert!(
        folder
            .stdout("view address")
            .ends_with("outer;[unknown] 7\n")
    );
    folder.assert_refused("view column", 1, "no profile");
}

#[test]
fn bcc_counts_microseconds_with_or_without_its_banner() {
    let banner = format!("Tracing off-CPU time (us) of all threads by stack...\n{BCC}");
    let folder = Folder::with(&[("banner", &banner), ("bare", BCC)]);
    assert!(
        folder
            .stdout("diff banner bare -o -")
            .ends_with(" 7000 7000\n")
    );
    assert!(folder.stdout("view bare banner").ends_with(" 14000\n"));
}

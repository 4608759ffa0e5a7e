//! The runs of programs over some time, the dearest first.

use std::cmp::Reverse;
use std::time::Duration;

use kflame_capture::Runs;
use kflame_perfdata::bpf::Program;
use kflame_profile::Unit;
use kflame_profile::text::{amount, grouped, printable};
use serde_json::json;

use kflame_formats::{columns, json_lines};

type Row<'a> = (&'a Program, Runs);

fn ranked(mut rows: Vec<Row>) -> impl Iterator<Item = Row> {
    rows.sort_by_key(|(program, runs)| (Reverse(runs.nanoseconds), program.id));
    rows.into_iter()
}

fn mean(runs: Runs) -> Option<f64> {
    (runs.count > 0).then(|| runs.nanoseconds as f64 / runs.count as f64)
}

/// 1 is the whole of one CPU.
fn cpu_share(runs: Runs, time: Duration) -> f64 {
    runs.nanoseconds as f64 / time.as_nanos().max(1) as f64
}

pub fn text(rows: Vec<Row>, time: Duration) -> String {
    let cells = |(program, runs): Row| {
        let name = if program.name.is_empty() {
            &program.tag
        } else {
            &program.name
        };
        let rate = runs.count as f64 / time.as_secs_f64();
        vec![
            ("ID", program.id.to_string()),
            ("CPU", format!("{:.2}%", 100.0 * cpu_share(runs, time))),
            ("TIME", amount(runs.nanoseconds as f64, Unit::Nanoseconds)),
            ("RUNS", grouped(runs.count)),
            ("RUNS/S", amount(rate, Unit::Count)),
            (
                "MEAN",
                mean(runs).map_or("-".into(), |it| amount(it, Unit::Nanoseconds)),
            ),
            (
                "MISSED",
                if runs.missed > 0 {
                    grouped(runs.missed)
                } else {
                    String::new()
                },
            ),
            ("TYPE", program.kind.clone()),
            ("NAME", printable(name).into()),
        ]
    };
    columns::align(ranked(rows).map(cells), &["TYPE", "NAME"])
}

pub fn json(rows: Vec<Row>, time: Duration) -> String {
    json_lines(ranked(rows).map(|(program, runs)| {
        json!({
            "id": program.id,
            "name": program.name,
            "tag": program.tag,
            "type": program.kind,
            "runs": runs.count,
            "time_ns": runs.nanoseconds,
            "mean_ns": mean(runs),
            "cpu_share": cpu_share(runs, time),
            "missed": runs.missed,
        })
    }))
}

//! Running `kflame events --json`, and reading what it prints.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::kflame;
use crate::process::{Finished, Process};
use crate::report::SUMMARY;
use crate::stacks::Stacks;

#[derive(Debug, Deserialize)]
pub struct Event {
    pub time_ns: u64,
    pub cpu: u32,
    pub pid: i32,
    pub tid: i32,
    pub comm: String,
    pub target: String,
    pub values: Map<String, Value>,
    /// Innermost first.
    pub stack: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Line {
    Event(Event),
    Loss { lost: u64 },
}

/// The part of the summary that applies to events.
#[derive(Debug, Deserialize)]
pub struct EventCounts {
    pub hits: u64,
    pub counted: u64,
    pub lost: u64,
    pub skipped: u64,
    pub failed_reads: u64,
}

/// `events ARGS`, with the outputs that a [`Stream`] reads.
pub fn events(args: &str) -> String {
    format!("events {args} --json --summary {SUMMARY}")
}

/// Runs `kflame events ARGS` around `workload`.
#[track_caller]
pub fn during(args: &str, workload: impl FnOnce()) -> Stream {
    all_during([args], workload).remove(0)
}

/// Runs several side by side, around one `workload`.
#[track_caller]
pub fn all_during(
    each: impl IntoIterator<Item = impl AsRef<str>>,
    workload: impl FnOnce(),
) -> Vec<Stream> {
    let processes = kflame::attach_all(each.into_iter().map(|args| events(args.as_ref())));
    workload();
    processes.into_iter().map(Stream::stop).collect()
}

pub struct Stream {
    pub lines: Vec<Line>,
    pub summary: EventCounts,
    pub run: Finished,
}

impl Stream {
    /// Stops a kflame as Ctrl-C does, and reads its output.
    #[track_caller]
    pub fn stop(process: Process) -> Self {
        Self::read(process.stop_by(libc::SIGINT))
    }

    /// Checks what holds for every run: it succeeded, its summary matches its lines, and time never
    /// runs backwards.
    #[track_caller]
    pub fn read(run: Finished) -> Self {
        let stream = Self {
            lines: run.rows(),
            summary: run.json(SUMMARY),
            run,
        };
        let summary = &stream.summary;
        let lost = stream.lines.iter().map(|line| match line {
            Line::Loss { lost } => *lost,
            Line::Event(_) => 0,
        });
        assert_eq!(
            (summary.counted, summary.lost, summary.hits),
            (
                stream.events().count() as u64,
                lost.sum(),
                summary.counted + summary.lost + summary.skipped
            ),
            "summary of {stream}"
        );
        assert!(
            stream.events().is_sorted_by_key(|event| event.time_ns),
            "events out of order in {stream}"
        );
        stream
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.lines.iter().filter_map(|line| match line {
            Line::Event(event) => Some(event),
            Line::Loss { .. } => None,
        })
    }

    /// Each event's `values` object, in one array.
    pub fn values(&self) -> Value {
        self.events().map(|event| event.values.clone()).collect()
    }

    /// Each event's value of one expression, in one array.
    #[track_caller]
    pub fn column(&self, expression: &str) -> Value {
        let value = |event: &Event| match event.values.get(expression) {
            Some(value) => value.clone(),
            None => panic!("no value for `{expression}` in {self}"),
        };
        self.events().map(value).collect()
    }

    pub fn stacks(&self) -> Stacks {
        let fold = |event: &Event| {
            let mut frames = event.stack.clone().expect("each event has a stack");
            frames.reverse();
            (frames.join(";"), 1)
        };
        self.events().map(fold).collect()
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}  {:?}", self.run, self.summary)
    }
}

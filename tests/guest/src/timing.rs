//! Running `kflame driver` and `kflame cost`, and reading what they leave behind.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::kflame;
use crate::process::{Finished, Process};
use crate::report::{FOLDED, SUMMARY};
use crate::stacks::{Stacks, symbol};

/// A line of `cost --json`.
#[derive(Debug, Deserialize)]
pub struct Row {
    pub function: String,
    pub by: Option<String>,
    pub metric: String,
    pub calls: u64,
    pub total: f64,
    #[serde(rename = "self")]
    pub own: f64,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    pub total_low: Option<f64>,
    pub total_high: Option<f64>,
    /// The rest are those of `span` and `locks`.
    pub open: Option<u64>,
    pub unmatched: Option<u64>,
    pub begun_twice: Option<u64>,
    pub weight: Option<u64>,
    pub open_weight: Option<u64>,
    pub lock: Option<String>,
}

/// Runs that have attached, and go on until they are stopped.
pub struct Timers(Vec<Process>);

impl Timers {
    /// Starts `kflame ARGS` for each, side by side.
    #[track_caller]
    pub fn start(each: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let each = each
            .into_iter()
            .map(|args| kflame::with_outputs(args.as_ref()));
        Self(kflame::attach_all(each))
    }

    /// Stops them as Ctrl-C does.
    #[track_caller]
    pub fn stop(self) -> Vec<Timed> {
        for process in &self.0 {
            process.signal(libc::SIGINT);
        }
        self.0
            .into_iter()
            .map(|it| Timed::read(it.wait()))
            .collect()
    }
}

/// What `kflame ARGS` measures during `workload`.
#[track_caller]
pub fn measure(args: &str, workload: impl FnOnce()) -> Timed {
    let timers = Timers::start([args]);
    workload();
    timers.stop().remove(0)
}

pub struct Timed {
    pub stacks: Stacks,
    pub run: Finished,
    summary: Value,
}

impl Timed {
    /// Reads a run that wrote the usual two files, and checks that its summary adds up.
    pub fn read(run: Finished) -> Self {
        run.assert_exit(0);
        let timed = Self {
            stacks: Stacks::parse(&run.file(FOLDED)),
            summary: run.json(SUMMARY),
            run,
        };
        let parts = ["counted", "lost", "skipped"].map(|name| timed.stat(name));
        assert_eq!(
            timed.stat("hits"),
            parts.iter().sum::<u64>(),
            "summary of {timed}"
        );
        timed
    }

    /// A number in the summary.
    #[track_caller]
    pub fn stat(&self, name: &str) -> u64 {
        match self.summary[name].as_u64() {
            Some(number) => number,
            None => panic!("no number for `{name}` from {self}"),
        }
    }

    /// The rows for one function and measure: one for each value of `--by`.
    pub fn rows(&self, function: &str, metric: &str) -> Vec<Row> {
        let rows = self.run.rows::<Row>().into_iter();
        rows.filter(|row| symbol(&row.function) == function && row.metric == metric)
            .collect()
    }

    #[track_caller]
    pub fn row(&self, function: &str, metric: &str) -> Row {
        let mut rows = self.rows(function, metric);
        assert_eq!(rows.len(), 1, "{metric} rows for {function} from {self}");
        rows.remove(0)
    }

    /// There were `calls` calls of `function`, and every one of them cost exactly `each`.
    #[track_caller]
    pub fn assert_each(&self, function: &str, metric: &str, calls: u64, each: u64) {
        let row = self.row(function, metric);
        assert_eq!(
            (row.calls, row.total, [row.mean, row.p50, row.p99, row.max]),
            (calls, (calls * each) as f64, [Some(each as f64); 4]),
            "{metric} of {function} from {self}"
        );
    }

    /// `found`, a part or a simpler form of the profile, is `expected`, with nothing lost.
    #[track_caller]
    pub fn assert_same(&self, found: &Stacks, expected: &Stacks) {
        found.assert_is(expected, self);
        assert_eq!(self.stat("lost"), 0, "losses of {self}");
    }
}

impl fmt::Display for Timed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}  {}", self.run, self.summary)?;
        for (stack, count) in self.stacks.cut(8).iter().take(20) {
            writeln!(f, "  {stack} {count}")?;
        }
        Ok(())
    }
}

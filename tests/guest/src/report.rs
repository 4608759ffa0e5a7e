//! What a run of `kflame callers` leaves behind.

use std::fmt;

use serde::Deserialize;

use crate::process::Finished;
use crate::stacks::Stacks;

pub const FOLDED: &str = "out.folded";
pub const SUMMARY: &str = "summary.json";

#[derive(Debug, Deserialize)]
pub struct Summary {
    pub hits: u64,
    pub counted: u64,
    pub lost: u64,
    pub skipped: u64,
    pub missed: Option<u64>,
    pub helper_misses: u64,
    pub remembered: u64,
    pub audited: u64,
    pub audit_mismatches: u64,
    pub suspect: u64,
    pub failed_reads: u64,
    pub backend: String,
    pub transport: String,
    pub targets: Vec<Target>,
}

#[derive(Debug, Deserialize)]
pub struct Target {
    pub name: String,
    pub counted: u64,
}

pub struct Report {
    pub stacks: Stacks,
    pub summary: Summary,
    pub run: Finished,
}

impl Report {
    /// Reads a run's files, and checks what holds for every run: it succeeded, the summary adds up,
    /// and no audit has failed.
    #[track_caller]
    pub fn read(run: Finished) -> Self {
        let report = Self::read_with_any_audits(run);
        let summary = &report.summary;
        assert_eq!(
            (summary.audit_mismatches, summary.suspect),
            (0, 0),
            "audits of {report}"
        );
        report
    }

    /// Like [`Self::read`], for a run whose audits are meant to fail.
    #[track_caller]
    pub fn read_with_any_audits(run: Finished) -> Self {
        run.assert_exit(0);
        let report = Self {
            summary: run.json(SUMMARY),
            stacks: Stacks::parse(&run.file(FOLDED)),
            run,
        };
        let summary = &report.summary;
        assert_eq!(
            summary.hits,
            summary.counted + summary.lost + summary.skipped,
            "summary of {report}"
        );
        let by_target: u64 = summary.targets.iter().map(|target| target.counted).sum();
        assert_eq!(by_target, summary.counted, "targets of {report}");
        if summary.skipped == 0 {
            assert_eq!(
                report.stacks.total(),
                summary.counted,
                "folded total of {report}"
            );
        }
        report
    }

    /// The profile is exactly `expected`, with nothing lost.
    #[track_caller]
    pub fn assert_stacks(&self, expected: &Stacks) {
        self.assert_same(&self.stacks, expected);
    }

    /// Like [`Self::assert_stacks`], for `found`, a part or a simpler form of the profile.
    #[track_caller]
    pub fn assert_same(&self, found: &Stacks, expected: &Stacks) {
        found.assert_is(expected, self);
        assert_eq!(self.summary.lost, 0, "losses of {self}");
    }

    /// The hits counted for the targets whose names hold `name`.
    pub fn counted_for(&self, name: &str) -> u64 {
        let targets = self.summary.targets.iter();
        targets
            .filter(|target| target.name.contains(name))
            .map(|target| target.counted)
            .sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}  {:?}", self.run, self.summary)
    }
}

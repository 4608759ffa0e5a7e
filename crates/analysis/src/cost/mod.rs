//! What `driver` and `cost` share: timed calls with their table and their slow calls.

mod rows;
pub(crate) mod slow_calls;
mod table;

use kflame_capture::{Capture, Progress, Session, Timing, TimingOptions, TimingReport};
use kflame_formats::json_lines;
use kflame_kernel::{Kernel, Site};
use kflame_profile::text::{amount, percent};
use kflame_profile::{Profile, Unit};

use self::slow_calls::SlowCalls;
use crate::Findings;

/// The form of the table of costs.
pub enum Table {
    Json,
    /// With the histograms of the measure that is named.
    Text {
        histogram: Option<String>,
    },
}

impl Table {
    pub fn new(json: bool, histogram: Option<String>) -> Self {
        match json {
            true => Self::Json,
            false => Self::Text { histogram },
        }
    }

    pub fn add_to(&self, profile: &Profile, findings: &mut Findings) {
        let rows = rows::of(profile);
        findings.lines.extend(rows::caveats(&rows));
        findings.table = match self {
            Self::Json => json_lines(rows.iter().map(rows::Row::json)),
            Self::Text { histogram } => table::text(&rows, histogram.as_deref()),
        };
    }
}

pub struct Timed {
    timing: Session<Timing>,
    slow_calls: Option<SlowCalls>,
    table: Option<Table>,
}

impl Timed {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &TimingOptions,
        table: Option<Table>,
        progress: &mut dyn Progress,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            timing: Timing::start(kernel, sites, options, progress)?,
            slow_calls: options.slower_than.map(SlowCalls::new),
            table,
        })
    }
}

impl Capture for Timed {
    fn losses(&self) -> Vec<String> {
        self.timing.losses()
    }

    fn attached(&self) -> String {
        self.timing.attached()
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.timing.collect(profile);
        if self.table.is_some() {
            profile.call_costs = self.timing.report().call_costs(profile.accounting.every);
        }
        if let Some(slow_calls) = &mut self.slow_calls {
            for call in self.timing.take_slow_calls() {
                slow_calls.add(call);
            }
        }
    }

    fn stop(&mut self) {
        self.timing.stop();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.timing.take_warnings()
    }
}

impl Timed {
    /// After the last `collect`.
    pub fn findings(&mut self, profile: &Profile) -> Findings {
        let report = self.timing.report();
        let mut findings = Findings::default();
        findings.add_to_summary("probe_ns", report.probe_ns);
        findings.add_to_summary("trampoline_ns", report.trampoline_ns);
        if profile.accounting.hits > 0 {
            findings.lines.push(probe_time(&report));
        }
        findings.lines.extend(multiplexing(&report));

        if let Some(table) = &self.table {
            table.add_to(profile, &mut findings);
        }
        if let Some(slow_calls) = &self.slow_calls {
            slow_calls.add_to(&mut findings);
        }
        findings
    }
}

fn probe_time(report: &TimingReport) -> String {
    let time = |ns: u64| amount(ns as f64, Unit::Nanoseconds);
    let probes = time(report.probe_ns);
    match report.trampoline_ns.map(time) {
        Some(trampolines) => format!(
            "taken off the times: {probes} in kflame's probes, and about {trampolines} in the kernel's trampolines"
        ),
        None => format!(
            "taken off the times: {probes} in kflame's probes; \
             the kernel's trampolines could not be timed, and stay in"
        ),
    }
}

fn multiplexing(report: &TimingReport) -> impl Iterator<Item = String> {
    let counters = report.measures.iter().skip(1).zip(&report.running_shares);
    counters
        .filter(|&(_, &share)| share < 1.0)
        .map(|(counter, &share)| {
            format!(
                "warning: `{}` was multiplexed: it counted for {} of the time, so its figures are too low\n  \
                 ask for fewer --counters, or stop other users of the PMU",
                counter.name,
                percent(share)
            )
        })
}

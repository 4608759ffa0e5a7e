//! `cost --compare`: the same functions, timed exactly and sampled in one run.

mod chance;
mod conclusion;
mod print;
mod shares;
mod tally;

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use kflame_capture::{Capture, Progress, SampleOptions, Sampler, Session, Timing, TimingOptions};
use kflame_kernel::{Function, Kernel, Site, Symbols};
use kflame_profile::text::counted;
use kflame_profile::{Metric, Profile};

use self::shares::Run;
use self::tally::{Owners, Tally};
use crate::Findings;

/// Indexes into [`TimingOptions::metrics`].
const CPU: usize = 1;
const CALLS: usize = 3;

#[derive(Clone, Copy)]
pub struct CompareOptions {
    pub hertz: u32,
    pub jitter: bool,
    pub json: bool,
}

pub struct Comparison<'a> {
    timing: Session<Timing>,
    sampler: Session<Sampler>,
    options: CompareOptions,
    sites: &'a [Site],
    symbols: &'a Symbols,
    timed: Profile,
    /// What was timed while the sampler was still being set up.
    head_start: Profile,
    sampled: Profile,
    started: Instant,
    length: Duration,
}

impl<'a> Comparison<'a> {
    pub fn start(
        kernel: &'a Kernel,
        sites: &'a [Site],
        timing_options: &TimingOptions,
        options: CompareOptions,
        progress: &mut dyn Progress,
    ) -> anyhow::Result<Self> {
        let sample_options = SampleOptions::beside(timing_options, options.hertz, options.jitter);
        let mut timing = Timing::start(kernel, sites, timing_options, progress)?;
        let sampler = Sampler::start(kernel, &sample_options, progress)?;
        let started = Instant::now();
        let mut timed = Profile::new(timing_options.metrics());
        timing.collect(&mut timed);
        Ok(Self {
            timing,
            sampler,
            options,
            sites,
            symbols: kernel.symbols()?,
            head_start: timed.clone(),
            timed,
            sampled: Profile::new(vec![Metric::count("samples")]),
            started,
            length: Duration::ZERO,
        })
    }

    /// A glob's functions that could not be hooked are like any other callee.
    fn hooked(&self) -> Vec<&'a Function> {
        let targets = self.timed.accounting.targets.iter();
        let attached: HashSet<_> = targets.map(|it| &it.name).collect();
        let function = |site: &'a Site| match site {
            Site::Function(function) if attached.contains(&site.to_string()) => Some(function),
            _ => None,
        };
        self.sites.iter().filter_map(function).collect()
    }

    fn tallies(&self) -> Vec<Tally> {
        let functions = self.hooked();
        let owners = Owners::new(&functions, self.symbols);
        let gained = |metric_index, levels| -> Vec<u64> {
            let before = owners.sums(&self.head_start, metric_index, levels);
            let after = owners.sums(&self.timed, metric_index, levels);
            after.iter().zip(before).map(|(a, b)| a - b).collect()
        };
        let (cpu_ns, hooked_calls) = (gained(CPU, 1), gained(CALLS, 2));
        let samples = owners.sums(&self.sampled, 0, 1);
        let tally = |(index, function): (usize, &&Function)| Tally {
            function: function.to_string(),
            cpu_ns: cpu_ns[index],
            hooked_calls: hooked_calls[index],
            samples: samples[index],
        };
        functions.iter().enumerate().map(tally).collect()
    }
}

impl Capture for Comparison<'_> {
    fn losses(&self) -> Vec<String> {
        [self.timing.losses(), self.sampler.losses()].concat()
    }

    fn attached(&self) -> String {
        let (hooks, timers) = (self.timing.attached(), self.sampler.attached());
        format!("{hooks}, and {timers}")
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.timing.collect(&mut self.timed);
        self.sampler.collect(&mut self.sampled);
        profile.clone_from(&self.timed);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        [self.timing.take_warnings(), self.sampler.take_warnings()].concat()
    }

    fn stop(&mut self) {
        // Each waits for its stragglers, and the other must not count on meanwhile.
        thread::scope(|scope| {
            scope.spawn(|| self.timing.stop());
            self.length = self.started.elapsed();
            self.sampler.stop();
        });
    }
}

impl Comparison<'_> {
    /// After the last `collect`.
    pub fn findings(&mut self, _: &Profile) -> Findings {
        let report = self.timing.report();
        let probe_ns = report.probe_ns;
        let taken_off = probe_ns + report.trampoline_ns.unwrap_or(0);
        let cpu_time = self.length * online_cpus();
        let run = Run {
            cpu_ns: cpu_time.as_nanos() as u64,
            samples_due: (cpu_time * self.options.hertz).as_secs(),
            probe_ns_per_call: taken_off as f64 / self.timed.total(CALLS).max(1) as f64,
        };
        let rows = shares::of(self.tallies(), &run);

        let mut findings = Findings {
            table: match self.options.json {
                true => print::json(&rows),
                false => print::text(&rows),
            },
            ..Findings::default()
        };
        let accounting = &self.sampled.accounting;
        findings.add_to_summary("probe_ns", probe_ns);
        findings.add_to_summary("samples", accounting.counted);
        findings.add_to_summary("samples_due", run.samples_due);
        findings.add_to_summary("samples_lost", accounting.lost);
        if accounting.lost > 0 {
            findings.lines.push(format!(
                "warning: the sampled shares lack {} that kflame had no room for, or could not unwind\n  \
                 lower -F",
                counted(accounting.lost, "sample")
            ));
        }
        findings
            .lines
            .extend(conclusion::of(&rows, self.options.jitter));
        findings
    }
}

fn online_cpus() -> u32 {
    // SAFETY: it takes and gives plain numbers.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32
}

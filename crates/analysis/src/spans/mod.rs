//! Requests, leaks and lock waits: spans with different hooks, and different things to say of them.

mod canvas;
mod leaks;
mod locks;
mod requests;

use kflame_capture::{
    Capture, Progress, Session, SpanFigures, SpanHook, SpanOptions, SpanReport, Spans,
};
use kflame_kernel::{Driver, Kernel, Site};
use kflame_profile::{CallCost, Metric, Profile};

use self::canvas::Canvas;
use crate::cost::slow_calls::SlowCalls;
use crate::{Findings, Table};
pub use leaks::Leaks;
pub use locks::Locks;
pub use requests::Requests;

/// What the spans of a run stand for.
pub trait Subject: Send {
    /// What the profile must be made with.
    fn metrics(&self) -> Vec<Metric>;

    /// It may also adjust the options.
    fn hooks(&self, kernel: &Kernel, options: &mut SpanOptions) -> anyhow::Result<Vec<SpanHook>>;

    /// Puts each stack's figures on the canvas, and gives the rows of the table.
    fn draw(
        &mut self,
        report: &SpanReport,
        canvas: &mut Canvas,
        profile: &mut Profile,
    ) -> Vec<CallCost>;

    fn add_to(&self, _: &SpanReport, _: &Profile, _: &mut Findings) {}
}

pub struct SpanRun<S> {
    pub subject: S,
    pub options: SpanOptions,
    /// If there are any, only stacks through them are kept.
    pub drivers: Vec<Driver>,
    pub table: Option<Table>,
}

pub struct Spanned<S> {
    spans: Session<Spans>,
    subject: S,
    canvas: Canvas,
    slow_calls: Option<SlowCalls>,
    table: Option<Table>,
}

impl<S: Subject> Spanned<S> {
    pub fn start(
        kernel: &Kernel,
        run: SpanRun<S>,
        progress: &mut dyn Progress,
    ) -> anyhow::Result<Self> {
        let SpanRun {
            subject,
            mut options,
            drivers,
            table,
        } = run;
        let canvas = Canvas::new(options.stacks.depth, &drivers);
        if !drivers.is_empty() {
            options.stacks.depth = usize::from(u8::MAX);
        }
        let hooks = subject.hooks(kernel, &mut options)?;
        Ok(Self {
            spans: Spans::start(kernel, &hooks, &options, progress)?,
            subject,
            canvas,
            slow_calls: options.slower_than.map(|it| SlowCalls::new(it.0)),
            table,
        })
    }

    /// After the last `collect`.
    pub fn findings(&mut self, profile: &Profile) -> Findings {
        let mut findings = Findings::default();
        self.subject
            .add_to(self.spans.report(), profile, &mut findings);
        if let Some(table) = &self.table {
            table.add_to(profile, &mut findings);
        }
        if let Some(slow_calls) = &self.slow_calls {
            slow_calls.add_to(&mut findings);
        }
        findings
    }
}

impl<S: Subject> Capture for Spanned<S> {
    fn attached(&self) -> String {
        self.spans.attached()
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.spans.collect(profile);
        let report = self.spans.report();
        profile.call_costs = self.subject.draw(report, &mut self.canvas, profile);
        self.canvas.finish(report, profile);
        if let Some(slow_calls) = &mut self.slow_calls {
            self.spans
                .take_slow_calls()
                .into_iter()
                .for_each(|it| slow_calls.add(it));
        }
    }

    fn stop(&mut self) {
        self.spans.stop();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.spans.take_warnings()
    }

    fn losses(&self) -> Vec<String> {
        self.spans.losses()
    }
}

/// One stack's part of a row.
fn cost_of(figures: &SpanFigures) -> CallCost {
    CallCost {
        calls: figures.ended,
        total: figures.wall_ns,
        own: figures.wall_ns,
        sum: figures.wall_ns,
        max: figures.longest_ns,
        histogram: figures.histogram.clone(),
        ..CallCost::default()
    }
}

/// The functions of the kernel proper that have this name, or that name with the ending which
/// allocators have from 6.10 on. There may be none.
fn functions_named(kernel: &Kernel, name: &str) -> anyhow::Result<Vec<Site>> {
    let symbols = kernel.symbols()?;
    let has_code = |it: &String| symbols.has_function(it);
    let Some(name) = [format!("{name}_noprof"), name.into()]
        .into_iter()
        .find(has_code)
    else {
        return Ok(Vec::new());
    };
    Ok(kernel.resolve(&[format!("vmlinux:{name}").parse()?])?.sites)
}

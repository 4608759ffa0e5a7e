//! `span`: from the user's own beginning to the user's own end.

use std::collections::BTreeMap;

use kflame_capture::{SpanHook, SpanOptions, SpanReport};
use kflame_kernel::Kernel;
use kflame_profile::{CallCost, Metric, Profile, SpanCounts, Unit};

use super::canvas::{self, Canvas};
use super::{Subject, cost_of};
use crate::Findings;

pub struct Requests {
    /// Such as `begin -> end`.
    pub name: String,
    pub hooks: Vec<SpanHook>,
    /// That of the weights, if there are any.
    pub unit: Option<Unit>,
}

impl Subject for Requests {
    fn metrics(&self) -> Vec<Metric> {
        let weights = self
            .unit
            .map(|unit| ["weight", "open-weight"].map(|it| Metric::new(it, unit)));
        let basics = [
            Metric::new("wall", Unit::Nanoseconds),
            Metric::count("calls"),
            Metric::count("open"),
        ];
        basics
            .into_iter()
            .chain(weights.into_iter().flatten())
            .collect()
    }

    fn hooks(&self, _: &Kernel, _: &mut SpanOptions) -> anyhow::Result<Vec<SpanHook>> {
        Ok(self.hooks.clone())
    }

    fn draw(
        &mut self,
        report: &SpanReport,
        canvas: &mut Canvas,
        profile: &mut Profile,
    ) -> Vec<CallCost> {
        canvas.place(report, profile, |stack| {
            let labels = canvas::labels(report, stack).cloned().collect();
            Some((labels, canvas::frames(report, stack).collect()))
        });
        // What has no beginning has no values either, and so goes in a row without any.
        let rest = CallCost {
            histogram: report.histogram.clone(),
            spans: Some(SpanCounts {
                unmatched: report.unmatched,
                begun_twice: report.begun_twice,
                weights: self.unit.map(|_| [0; 2]),
                ..SpanCounts::default()
            }),
            ..CallCost::default()
        };
        let has_rest = report.unmatched + report.begun_twice + report.histogram.count() > 0;
        let mut rows = BTreeMap::from_iter(has_rest.then_some((None, rest)));
        for (stack, node) in canvas.placed(report) {
            let it = &stack.figures;
            let values = [it.wall_ns, it.ended, it.open, it.weight, it.open_weight];
            canvas.add(node, &values[..profile.metrics().len()]);
            let counts = SpanCounts {
                open: it.open,
                weights: self.unit.map(|_| [it.weight, it.open_weight]),
                ..SpanCounts::default()
            };
            let row = rows.entry(canvas::by(report, stack)).or_default();
            row.merge(&CallCost {
                spans: Some(counts),
                ..cost_of(it)
            });
        }
        let named = |(by, row)| CallCost {
            function: self.name.clone(),
            by,
            metric: "wall".into(),
            ..row
        };
        rows.into_iter().map(named).collect()
    }

    fn add_to(&self, report: &SpanReport, _: &Profile, findings: &mut Findings) {
        let figures = || report.stacks.iter().map(|it| &it.figures);
        findings.add_to_summary("ended", figures().map(|it| it.ended).sum::<u64>());
        findings.add_to_summary("open", figures().map(|it| it.open).sum::<u64>());
        findings.add_to_summary("unmatched", report.unmatched);
        findings.add_to_summary("begun_twice", report.begun_twice);
    }
}

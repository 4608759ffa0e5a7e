//! Two profiles in one tree, to be drawn in red and blue.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Metric, Profile, Unit};

/// How the earlier profile is scaled, so that runs of different lengths can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Normalise {
    /// To the same total, so that shares are compared.
    Total,
    /// To the same duration.
    Time,
    /// To the same number of calls, or of hits where there are no calls.
    Calls,
    None,
}

/// Marks a profile whose metrics come in pairs: the later run's, and then the earlier one's. Both
/// hold the values as they were measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub normalise: Normalise,
    /// For each pair, what the earlier values are multiplied by.
    pub scales: Vec<f64>,
}

/// The two sides of one metric in a comparison.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub before: usize,
    pub after: usize,
    pub scale: f64,
}

/// A value on both sides, with the earlier one scaled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub before: f64,
    pub after: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CannotCompare {
    NoCommonMetric,
    /// The earlier profile, if `before`, lacks what it would be normalised by.
    NoBasis {
        before: bool,
    },
}

impl Profile {
    /// Every metric that both have, for each stack of either.
    pub fn compare(
        before: &Self,
        after: &Self,
        normalise: Normalise,
    ) -> Result<Self, CannotCompare> {
        let common = after
            .metrics()
            .iter()
            .enumerate()
            .filter_map(|(index, metric)| {
                let earlier = before.metrics().iter().position(|it| it.is_like(metric))?;
                Some((earlier, index))
            });
        let common: Vec<(usize, usize)> = common.collect();
        if common.is_empty() {
            return Err(CannotCompare::NoCommonMetric);
        }

        let mut both = Self::new(Vec::new());
        let (mut earlier_columns, mut later_columns) = (Vec::new(), Vec::new());
        for &(earlier, later) in &common {
            let mut metric = after.metrics()[later].clone();
            if before.metrics()[earlier].unit == Unit::Millionths {
                metric.unit = Unit::Millionths;
            }
            later_columns.push((later, both.add_metric(metric.clone())));
            let name = format!("{} before", metric.name);
            earlier_columns.push((earlier, both.add_metric(Metric { name, ..metric })));
        }
        both.graft(after, &later_columns);
        both.graft(before, &earlier_columns);

        let scale = |pair: usize| -> Result<f64, CannotCompare> {
            let earlier = before.basis(normalise, common[pair].0);
            let later = after.basis(normalise, common[pair].1);
            match (earlier, later) {
                (0.0, _) | (_, 0.0) if normalise == Normalise::Total => Ok(1.0),
                // An event that is not shown may well have no samples.
                (0.0, _) | (_, 0.0) if common[pair].1 != after.shown_metric => Ok(1.0),
                (0.0, _) => Err(CannotCompare::NoBasis { before: true }),
                (_, 0.0) => Err(CannotCompare::NoBasis { before: false }),
                _ => Ok(later / earlier),
            }
        };
        let scales = (0..common.len()).map(scale).collect::<Result<_, _>>()?;
        both.comparison = Some(Comparison { normalise, scales });
        both.duration = after.duration;
        both.orientation = after.orientation;
        let shown = common.iter().position(|it| it.1 == after.shown_metric);
        both.shown_metric = 2 * shown.unwrap_or(0);
        // What either run lost makes the comparison less than exact.
        both.accounting = after.accounting.clone();
        both.accounting.merge(&before.accounting);
        both.driver = &before.driver | &after.driver;
        Ok(both)
    }

    /// How much this profile has of what the sides are scaled to have alike.
    pub fn basis(&self, normalise: Normalise, metric_index: usize) -> f64 {
        let metric = &self.metrics()[metric_index];
        match normalise {
            Normalise::None => 1.0,
            Normalise::Total => metric.unit.whole(self.total(metric_index) as f64),
            Normalise::Time => self.duration.as_secs_f64(),
            Normalise::Calls => self.calls(&metric.event),
        }
    }

    /// Turns a comparison of the sums of so many runs into one of their means.
    pub fn take_means(&mut self, before: u32, after: u32) {
        if (before, after) == (1, 1) {
            return;
        }
        for metric in 0..self.metrics().len() {
            // Beyond that, millionths would overflow, and a fraction does not matter.
            if self.total(metric).max(self.total(metric ^ 1)) < 1 << 40 {
                self.allow_fractions(metric);
                self.allow_fractions(metric ^ 1);
            }
            let runs = u64::from([after, before][metric % 2]);
            for (node, sum) in Vec::from_iter(self.stacks(metric)) {
                self.set(node, metric, sum.saturating_add(runs / 2) / runs);
            }
        }
        self.duration /= after;
        let scaled = self
            .comparison
            .iter_mut()
            .filter(|it| it.normalise != Normalise::None);
        for scale in scaled.flat_map(|it| &mut it.scales) {
            *scale *= f64::from(before) / f64::from(after);
        }
    }

    /// In a comparison whose earlier side is scaled, by how much and why.
    pub fn scaling(&self, metric_index: usize) -> Option<String> {
        let scale = self.pair(metric_index)?.scale;
        let basis = match self.comparison.as_ref()?.normalise {
            _ if scale == 1.0 => return None,
            Normalise::None => return None,
            Normalise::Total => "total",
            Normalise::Time => "duration",
            Normalise::Calls => "calls",
        };
        let digits = (3.0 - scale.log10().floor()).clamp(0.0, 20.0) as usize;
        Some(format!(
            "before is scaled by {scale:.digits$}, to the same {basis}"
        ))
    }

    /// In a comparison, the pair that a metric is one side of.
    pub fn pair(&self, metric_index: usize) -> Option<Pair> {
        let scale = *self.comparison.as_ref()?.scales.get(metric_index / 2)?;
        let after = metric_index / 2 * 2;
        (after + 1 < self.metrics().len()).then_some(Pair {
            before: after + 1,
            after,
            scale,
        })
    }

    /// The outermost timed calls, since how many calls each of them makes is part of its cost.
    /// The samples of one event say nothing of another's.
    fn calls(&self, event: &Option<String>) -> f64 {
        let counts_event = |it: &Metric| it.name == "samples" && it.event == *event;
        if let Some(samples) = self.metrics().iter().position(counts_event)
            && event.is_some()
        {
            return self.metrics()[samples]
                .unit
                .whole(self.total(samples) as f64);
        }
        let Some(metric) = self.metrics().iter().position(|it| it.name == "calls") else {
            return (self.accounting.counted).saturating_mul(self.accounting.every.max(1)) as f64;
        };
        let mut inside_call = vec![false; self.nodes().len()];
        let mut calls = 0_u64;
        for node in self.nodes() {
            let parent = self.parent_and_frame(node);
            let is_inner = parent.is_some_and(|(parent, _)| inside_call[parent.index()]);
            let own = self.values(node)[metric];
            inside_call[node.index()] = is_inner || own > 0;
            calls = calls.saturating_add(if is_inner { 0 } else { own });
        }
        calls as f64
    }
}

impl Pair {
    pub fn change(&self, before: u64, after: u64) -> Change {
        Change {
            before: before as f64 * self.scale,
            after: after as f64,
        }
    }
}

impl Change {
    pub fn difference(&self) -> f64 {
        self.after - self.before
    }

    /// From -1, for what is gone, to 1, for what is new.
    pub fn strength(&self) -> f64 {
        match self.before.max(self.after) {
            0.0 => 0.0,
            larger => self.difference() / larger,
        }
    }
}

/// `+35%`, `-2.5%`, `new`, `gone` or `same`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = 100.0 * self.difference() / self.before;
        match (self.before, self.after) {
            (0.0, 0.0) => f.write_str("same"),
            (0.0, _) => f.write_str("new"),
            (_, 0.0) => f.write_str("gone"),
            _ if percent.abs() < 0.05 => f.write_str("same"),
            _ if percent.abs() < 9.95 || percent < -99.0 => {
                write!(f, "{:+.1}%", percent.max(-99.9))
            }
            _ => write!(f, "{percent:+.0}%"),
        }
    }
}

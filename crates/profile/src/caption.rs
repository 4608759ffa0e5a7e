//! What every picture says about its profile, under the title.

use crate::Profile;
use crate::text::{amount, counted, elapsed, grouped, printable};

impl Profile {
    /// Escaped phrases about the run and the metric. [`Self::losses`] belong beside them.
    pub fn caption(&self, metric_index: usize) -> Vec<String> {
        let (accounting, metric) = (&self.accounting, &self.metrics()[metric_index]);
        let mut parts = Vec::new();
        let has_accounting = accounting.hits > 0 || !accounting.backend.is_empty();
        let hits = counted(accounting.hits, "hit");
        match &self.comparison {
            Some(_) => parts.extend([
                self.scaling(metric_index).unwrap_or("as measured".into()),
                "red grew, blue shrank".into(),
            ]),
            None if has_accounting && self.duration.is_zero() => parts.push(hits),
            None if has_accounting => parts.push(format!("{hits} in {}", elapsed(self.duration))),
            None => {}
        }
        // Merged folded text adds width but no hits, and a file that was cut off lacks some.
        let scaled = accounting.counted.saturating_mul(accounting.every.max(1));
        let is_explained =
            has_accounting && [accounting.hits, scaled].contains(&self.total(metric_index));
        if self.metrics().len() > 1 || !is_explained {
            let total = amount(self.total(metric_index) as f64, metric.unit);
            let name = metric.to_string();
            parts.push(format!("width is {}, {total} in all", printable(&name)));
        }
        if accounting.every > 1 {
            parts.push(format!(
                "1 in {} measured and scaled up",
                grouped(accounting.every)
            ));
        }
        parts
    }

    /// Each way in which the profile is less than exact, as in `1,200 lost`.
    pub fn losses(&self) -> Vec<String> {
        let shortfalls = self.accounting.shortfalls();
        shortfalls
            .map(|(name, count)| format!("{} {name}", grouped(count)))
            .collect()
    }
}

//! The rows of `cost` as text: a table, and histograms.

use std::collections::BTreeMap;

use kflame_profile::text::{amount, grouped, percent, printable};
use kflame_profile::{Lock, SpanCounts};

use super::rows::Row;
use kflame_formats::columns;

const BAR_WIDTH: u64 = 40;

/// The table, and then the histogram of each row whose measure is `histogram`.
pub fn text(rows: &[Row], histogram: Option<&str>) -> String {
    let mut text = columns::align(
        rows.iter().map(cells),
        &["lock", "type", "function", "by", "metric", "note"],
    );
    for row in rows {
        if histogram == Some(&row.metric.name) && row.per_call.is_some() {
            text += &bars(row);
        }
    }
    text
}

fn cells(row: &Row) -> Vec<columns::Cell> {
    let shown = |value: u64| amount(value as f64, row.metric.unit);
    let [mean, p50, p99, max] = match row.per_call {
        Some(it) => [
            amount(it.mean, row.metric.unit),
            shown(it.p50),
            shown(it.p99),
            shown(it.max),
        ],
        None => ["-"; 4].map(String::from),
    };
    let interval = row
        .interval
        .map(|it| format!("{} to {}", shown(it.low), shown(it.high)));
    let mut notes = Vec::new();
    if let Some(count @ 1..) = row.spans.map(|it| it.0.begun_twice) {
        notes.push(format!("{} begun twice", grouped(count)));
    }
    if row.running < 1.0 {
        notes.push(format!("multiplexed: ran {}", percent(row.running)));
    }
    if row.interval.is_some_and(|it| it.rough) {
        notes.push("too few calls".into());
    }
    let of_calls = |text: String| {
        if row.spans.is_none() && row.lock.is_none() {
            text
        } else {
            String::new()
        }
    };
    let of_spans =
        |count: fn(&SpanCounts) -> u64| row.spans.map_or(String::new(), |it| grouped(count(&it.0)));
    let weights = row
        .spans
        .and_then(|(it, unit)| Some(it.weights?.map(|it| amount(it as f64, unit))));
    let [weight, open_weight] = weights.unwrap_or_default();
    let lock = |text: fn(&Lock) -> &str| printable(row.lock.map_or("", text)).into();
    vec![
        ("lock", lock(|it| it.name.as_deref().unwrap_or("-"))),
        ("type", lock(|it| &it.kind)),
        ("function", printable(row.function).into()),
        ("by", printable(row.by.unwrap_or("")).into()),
        ("metric", of_calls(printable(&row.metric.name).into())),
        ("calls", grouped(row.calls)),
        ("total", shown(row.total)),
        ("95% interval", interval.unwrap_or_default()),
        ("self", of_calls(shown(row.own))),
        ("mean", mean),
        ("p50", p50),
        ("p99", p99),
        ("max", max),
        ("open", of_spans(|it| it.open)),
        ("unmatched", of_spans(|it| it.unmatched)),
        ("weight", weight),
        ("open-weight", open_weight),
        ("note", notes.join(", ")),
    ]
}

/// One bar for each power of two, since the histogram's own buckets would fill screens.
fn bars(row: &Row) -> String {
    let mut by_bits = BTreeMap::<u32, u64>::new();
    for (range, count) in row.histogram.buckets().filter(|&(_, count)| count > 0) {
        let bits = u64::BITS - range.start().leading_zeros();
        let held = by_bits.entry(bits).or_default();
        *held = held.saturating_add(count);
    }
    let (Some(&first), Some(&last), Some(&most)) = (
        by_bits.keys().next(),
        by_bits.keys().next_back(),
        by_bits.values().max(),
    ) else {
        return String::new();
    };
    let by = row.by.map(|by| format!(", {by}")).unwrap_or_default();
    let subject = row
        .lock
        .and_then(|it| it.name.as_deref())
        .unwrap_or(row.function);
    let heading = format!("{subject}{by}: {} of each call", row.metric.name);
    let mut text = format!("\n{}\n", printable(&heading));
    text += &format!("{:>12}  {:>12}  {:>11}\n", "from", "below", "measured");
    for bits in first..=last {
        let count = by_bits.get(&bits).copied().unwrap_or(0);
        let [from, below] = [(1u128 << bits) / 2, 1 << bits];
        let line = format!(
            "{:>12}  {:>12}  {:>11}  {}",
            amount(from as f64, row.metric.unit),
            amount(below as f64, row.metric.unit),
            grouped(count),
            "#".repeat(count.saturating_mul(BAR_WIDTH).div_ceil(most) as usize)
        );
        text += line.trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use kflame_profile::{Histogram, Metric};

    use super::super::rows::PerCall;
    use super::*;

    #[test]
    fn a_multiplexed_counter_is_marked_and_names_stay_text() {
        let mut histogram = Histogram::default();
        [0, 2, 3].into_iter().for_each(|it| histogram.record(it));
        let row = Row {
            function: "f",
            by: Some("a\x1b"),
            metric: &Metric::count("cycles"),
            calls: 3,
            measured: 3,
            total: 5,
            own: 4,
            per_call: Some(PerCall {
                mean: 5.0 / 3.0,
                p50: 2,
                p99: 3,
                max: 3,
            }),
            interval: None,
            histogram: &histogram,
            running: 0.5,
            spans: None,
            lock: None,
        };
        let expected = r"function  by     metric  calls  total  self  mean  p50  p99  max  note
f         a\x1b  cycles      3      5     4  1.67    2    3    3  multiplexed: ran 50.0%

f, a\x1b: cycles of each call
        from         below     measured
           0             1            1  ####################
           1             2            0
           2             4            2  ########################################
";
        assert_eq!(text(&[row], Some("cycles")), expected);
    }
}

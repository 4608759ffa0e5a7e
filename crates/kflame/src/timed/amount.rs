//! Times and counts in a form that is quick to read.

use kflame_profile::Unit;
use kflame_profile::text::grouped;

/// A time to three digits, as `1.25 ms`; a count in full, with decimals only if it is small.
pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => time(value),
        Unit::Count if value.fract() == 0.0 || value >= 100.0 => grouped(value.round() as u64),
        Unit::Count if value < 0.01 => "<0.01".into(),
        Unit::Count => format!("{value:.2}"),
    }
}

/// Rounded down, so that only the whole reads as 100%.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0).floor() / 10.0)
}

fn time(ns: f64) -> String {
    let (value, unit) = match ns {
        ..999.5 => return format!("{ns:.0} ns"),
        ..999.5e3 => (ns / 1e3, "us"),
        ..999.5e6 => (ns / 1e6, "ms"),
        _ => (ns / 1e9, "s"),
    };
    match value {
        ..9.995 => format!("{value:.2} {unit}"),
        ..99.95 => format!("{value:.1} {unit}"),
        _ => format!("{} {unit}", grouped(value.round() as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0.0, 999.4, 999.6, 9_996.0, 999_600.0, 12.34e6, 4e12].map(time);
        assert_eq!(
            shown.join("|"),
            "0 ns|999 ns|1.00 us|10.0 us|1.00 ms|12.3 ms|4,000 s"
        );
    }

    #[test]
    fn a_rare_event_does_not_read_as_none() {
        let shown = [0.0, 0.001, 2.5, 12_345.6].map(|value| amount(value, Unit::Count));
        assert_eq!(shown, ["0", "<0.01", "2.50", "12,346"]);
        assert_eq!(percent(0.99999), "99.9%");
    }
}

//! `--time`.

use std::ops::RangeInclusive;

pub fn times(text: &str) -> Result<RangeInclusive<u64>, String> {
    let bound = |text: &str, open| match text.trim() {
        "" => Some(open),
        text => nanoseconds(text),
    };
    let bounds = (text.split_once(',')).and_then(|(a, b)| bound(a, 0).zip(bound(b, u64::MAX)));
    match bounds {
        Some((start, end)) if start <= end => Ok(start..=end),
        Some(_) => Err("the end comes before the start".into()),
        None => Err("expected seconds, such as `12.5,12.75`, `12.5,` or `,12.75`".into()),
    }
}

/// A float has too few digits for a timestamp.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let digits = (fraction.len() <= 9).then(|| format!("{whole}{fraction:0<9}"));
    digits?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_every_digit() {
        assert_eq!(
            times("98765432.123456789,"),
            Ok(98_765_432_123_456_789..=u64::MAX)
        );
        assert_eq!(times(",2.5"), Ok(0..=2_500_000_000));
        for text in [
            "",
            "1",
            "2,1",
            "1s,2s",
            "1.0000000001,",
            "99999999999,",
            "1,2,3",
            "-1,",
        ] {
            assert!(times(text).is_err(), "{text}");
        }
    }
}

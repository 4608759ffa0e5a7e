//! Times and sizes on the command line.

use std::time::Duration;

const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_RING_BYTES: u64 = 1 << 30;

/// `10`, `1.5s`, `500ms`, `2m` or `1h`; never zero.
pub fn duration(text: &str) -> Result<Duration, String> {
    let expected = || "expected a time such as 10, 1.5s, 500ms, 2m or 1h".to_owned();
    let (number, unit) = split_unit(text);
    let unit_ns = match unit {
        "ns" => 1.0,
        "us" => 1e3,
        "ms" => 1e6,
        "" | "s" => 1e9,
        "m" | "min" => 60e9,
        "h" => 3600e9,
        _ => return Err(expected()),
    };
    let ns = (number.parse::<f64>().map_err(|_| expected())? * unit_ns).round();
    if ns < 1.0 {
        Err("the time must be more than zero".into())
    } else if ns >= u64::MAX as f64 {
        Err("the time is too long".into())
    } else {
        Ok(Duration::from_nanos(ns as u64))
    }
}

/// A time that leaves the machine something else to do than redraw.
pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|&time| time >= MIN_INTERVAL)
        .ok_or_else(|| format!("the shortest interval is {MIN_INTERVAL:?}"))
}

/// `4096`, `64K` or `8M`, rounded up to what the kernel takes: a power of two, at least a page.
pub fn ring_size(text: &str) -> Result<u32, String> {
    let expected = || "expected a size such as 4096, 64K or 8M".to_owned();
    let (number, unit) = split_unit(text);
    let unit_bytes = match unit {
        "" => 1,
        "K" | "k" => 1 << 10,
        "M" | "m" => 1 << 20,
        _ => return Err(expected()),
    };
    let number: u64 = number.parse().map_err(|_| expected())?;
    let bytes = number.saturating_mul(unit_bytes);
    if bytes > MAX_RING_BYTES {
        return Err(format!("the largest ring is {}M", MAX_RING_BYTES >> 20));
    }
    let page = rustix::param::page_size() as u32;
    Ok((bytes as u32).max(page).next_power_of_two())
}

/// `256M` or `2G`, in bytes; never zero.
pub fn memory(text: &str) -> Result<u64, &'static str> {
    match split_unit(text) {
        (number, "M" | "m") => number.parse().ok().zip(Some(1 << 20)),
        (number, "G" | "g") => number.parse().ok().zip(Some(1 << 30)),
        _ => None,
    }
    .map(|(number, unit)| u64::saturating_mul(number, unit))
    .filter(|&bytes| bytes > 0)
    .ok_or("expected a size such as 256M or 2G")
}

fn split_unit(text: &str) -> (&str, &str) {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    text.split_at(text.len() - unit.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bad_values_are_refused() {
        for text in [
            "",
            "0",
            "0ms",
            "-1",
            "s",
            "1.2.3",
            "1e3",
            "inf",
            "5 s",
            "9999999999h",
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
        for text in ["", "K", "1.5M", "1025M", "99999999999999999M", "-4"] {
            assert!(ring_size(text).is_err(), "{text}");
        }
        assert!(interval("9ms").is_err());
    }

    proptest! {
        #[test]
        fn every_spelling_of_a_time_agrees(n in 1..100_000u64) {
            let seconds = format!("{}.{:03}", n / 1000, n % 1000);
            for text in [format!("{n}ms"), format!("{seconds}s"), seconds] {
                prop_assert_eq!(duration(&text), Ok(Duration::from_millis(n)));
            }
            prop_assert_eq!(duration(&format!("{n}m")), Ok(Duration::from_secs(n * 60)));
        }

        #[test]
        fn a_ring_is_the_smallest_that_fits(kib in 0..=1u32 << 20) {
            let needed = (kib << 10).max(rustix::param::page_size() as u32);
            let bytes = ring_size(&format!("{kib}K")).unwrap();
            prop_assert!(bytes.is_power_of_two() && bytes >= needed && bytes / 2 < needed);
            prop_assert_eq!(ring_size(&(kib << 10).to_string()), Ok(bytes));
        }

        #[test]
        fn any_text_is_refused_or_usable(text in "[0-9.]{0,24}[a-zKMé -]{0,2}") {
            prop_assert_ne!(duration(&text), Ok(Duration::ZERO));
            prop_assert!(ring_size(&text).ok().is_none_or(u32::is_power_of_two));
        }
    }
}

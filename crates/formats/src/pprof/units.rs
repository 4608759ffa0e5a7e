use kflame_profile::Unit;

pub fn name(unit: Unit) -> &'static str {
    match unit {
        Unit::Count => "count",
        Unit::Millionths => "millionths",
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
    }
}

/// The unit that values are kept in, and what they are multiplied by. Anything unknown is a count.
pub fn parse(name: &str) -> (Unit, u64) {
    const SECOND: u64 = 1_000_000_000;
    let name = name.to_ascii_lowercase();
    let singular = name.strip_suffix('s').filter(|it| it.chars().count() > 1);
    match singular.unwrap_or(&name) {
        "millionth" => (Unit::Millionths, 1),
        "nanosecond" | "ns" => (Unit::Nanoseconds, 1),
        "microsecond" | "us" | "μs" | "µs" => (Unit::Nanoseconds, 1_000),
        "millisecond" | "ms" => (Unit::Nanoseconds, 1_000_000),
        "second" | "sec" | "s" => (Unit::Nanoseconds, SECOND),
        "minute" | "min" => (Unit::Nanoseconds, 60 * SECOND),
        "hour" | "hr" => (Unit::Nanoseconds, 3600 * SECOND),
        "byte" | "b" => (Unit::Bytes, 1),
        "kilobyte" | "kbyte" | "kb" => (Unit::Bytes, 1 << 10),
        "megabyte" | "mbyte" | "mb" => (Unit::Bytes, 1 << 20),
        "gigabyte" | "gbyte" | "gb" => (Unit::Bytes, 1 << 30),
        _ => (Unit::Count, 1),
    }
}

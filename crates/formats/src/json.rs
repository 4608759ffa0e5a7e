//! The rows of tables, as JSON Lines.

use kflame_profile::Unit;
use kflame_profile::text::printable_json;
use serde_json::Value;

/// The `unit` of a JSON row, whose values are never in millionths.
pub fn json_unit(unit: Unit) -> &'static str {
    match unit {
        Unit::Nanoseconds => "ns",
        Unit::Bytes => "bytes",
        Unit::Count | Unit::Millionths => "count",
    }
}

/// A line of JSON Lines, with nothing in it that a terminal would act on.
pub fn json_line(row: Value) -> String {
    printable_json(&row.to_string()) + "\n"
}

pub fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(json_line).collect()
}

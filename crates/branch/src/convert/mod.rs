//! From a file with a trace to a profile, a timeline and a report.

mod profile;
mod report;
mod source;

pub use self::profile::{Traced, is_trace_metric, read_profile};
pub use self::report::Report;
pub use self::source::{Source, starts_trace};

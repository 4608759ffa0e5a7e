//! Reads and writes profiles as pprof and as folded text, draws them as SVG flame graphs, and
//! writes timelines as trace events, and tables as text or JSON Lines.

pub mod columns;
mod error;
pub mod folded;
mod input;
mod json;
pub mod limits;
mod names;
pub mod pprof;
pub mod svg;
pub mod trace_event;

pub use error::ReadError;
pub use input::{Opened, read};
pub use json::{json_line, json_lines, json_unit};

const OVERFLOW_WARNING: &str = "the values add up to more than 64 bits hold, so sums stop there";

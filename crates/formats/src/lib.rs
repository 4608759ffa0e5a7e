//! Reads and writes profiles as pprof and as folded text, draws them as SVG flame graphs, and
//! writes timelines as trace events, and tables as text or JSON Lines. It also reads the text that
//! other tracers print.

pub mod columns;
mod error;
pub mod folded;
mod input;
mod json;
pub mod limits;
mod names;
pub mod pprof;
pub mod svg;
mod svg_lines;
pub mod trace_event;
mod tracers;

pub use error::ReadError;
pub use input::{Opened, read};
pub use json::{json_line, json_lines, json_unit};
pub use names::line as source_line;
pub use tracers::{BCC, borrow_modules};

const OVERFLOW_WARNING: &str = "the values add up to more than 64 bits hold, so sums stop there";

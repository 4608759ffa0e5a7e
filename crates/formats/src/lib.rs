//! Writes profiles as folded text and as SVG flame graphs, and timelines as trace events.

pub mod folded;
mod names;
pub mod svg;
pub mod trace_event;

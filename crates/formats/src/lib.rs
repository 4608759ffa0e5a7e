//! Writes profiles as folded text and as SVG flame graphs.

mod colours;
pub mod folded;
mod names;
pub mod svg;

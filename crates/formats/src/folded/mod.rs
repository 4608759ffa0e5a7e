//! Folded text: one line `outermost;...;innermost COUNT` for each stack. A comparison has two
//! counts, the earlier and then the later.

pub(crate) mod count;
mod frames;
mod lines;
mod read;
mod write;

pub(crate) use self::lines::{content, ends_in_count};
pub(crate) use self::read::read;
pub use self::write::write;
pub use crate::names::escape;

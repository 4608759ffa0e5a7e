//! Folded text: one line `outermost;...;innermost COUNT` for each stack. A comparison has two
//! counts, the earlier and then the later.

pub(crate) mod count;
mod evidence;
mod frames;
mod lines;
mod read;
mod write;

pub(crate) use self::evidence::is_stack;
pub(crate) use self::lines::{content, ends_in_count};
pub(crate) use self::read::read;
pub use self::write::{write, write_with_lines};
pub use crate::names::escape;

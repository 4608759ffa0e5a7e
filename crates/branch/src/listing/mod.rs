//! A trace as text: a line for each call, or for each instruction.

mod calls;
mod insns;
mod page;
mod selection;

pub use calls::Calls;
pub use insns::Instructions;
pub use page::{Page, Seconds};
pub use selection::{Pattern, Selection};

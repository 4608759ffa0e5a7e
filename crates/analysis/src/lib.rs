//! What can be made of timed calls: tables of their costs, a descent into the costliest callee,
//! and a check of sampling against exact times.

mod compare;
mod cost;
mod drill;
mod findings;

pub use compare::{CompareOptions, Comparison};
pub use cost::{Table, Timed};
pub use drill::{Clock, Drill};
pub use findings::Findings;

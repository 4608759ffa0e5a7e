//! What can be made of captures: tables of costs, a descent into the costliest callee, a check of
//! sampling against exact times, requests, leaks and lock waits, and the origins of errors.

mod compare;
mod cost;
mod drill;
mod errors;
mod findings;
mod machine_code;
mod spans;

pub use compare::{CompareOptions, Comparison};
pub use cost::{Table, Timed};
pub use drill::{Clock, Drill};
pub use errors::{ErrorSearch, Origins};
pub use findings::Findings;
pub use machine_code::probe_place;
pub use spans::{Leaks, Locks, Requests, SpanRun, Spanned, Subject};

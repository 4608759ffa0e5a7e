//! What can be made of captures: tables of costs, a descent into the costliest callee, a check of
//! sampling against exact times, requests, leaks and lock waits, the origins of errors, and the
//! differences between profiles.

mod compare;
mod cost;
mod diff;
mod drill;
mod errors;
mod findings;
mod machine_code;
mod spans;

pub use compare::{CompareOptions, Comparison};
pub use cost::{Table, Timed};
pub use diff::Difference;
pub use drill::{Clock, Drill};
pub use errors::{ErrorSearch, Origins};
pub use findings::Findings;
pub use machine_code::probe_place;
pub use spans::{Leaks, Locks, Requests, SpanRun, Spanned, Subject};

//! System calls: their numbers, what their arguments mean, and how they are printed.
//!
//! A [`Signature`] says which memory a tracer should copy. The tracer hands back a [`Call`], and a
//! [`Printer`] turns that into a line.

mod abi;
mod call;
pub mod constants;
mod copies;
mod counts;
mod print;
mod selection;
mod signature;

pub use abi::{Abi, SLOTS, SOCKETCALL_SLOT, UNKNOWN_SLOT};
pub use call::{Call, Outcome, part};
pub use copies::{MemoryCopy, Shape};
pub use counts::{Count, counts_json, counts_table};
pub use print::{Printer, Style};
pub use selection::{Selection, UnknownCall};
pub use signature::Signature;

//! Typed expressions over kernel data, compiled to BPF instructions.
//!
//! An [`Expression`] is parsed with no kernel at hand. A [`Compiler`] checks a [`Query`] against
//! the types of one function or tracepoint, and the [`Bound`] query yields code for each [`Probe`].

mod bound;
mod check;
mod compiler;
pub mod emit;
mod error;
pub mod insn;
pub mod ir;
mod layout;
mod scope;
mod syntax;
mod value;

pub use bound::{Bound, MAX_OPERANDS, Probe};
pub use compiler::{Compiler, Query, Values};
pub use error::Error;
pub use insn::Insn;
pub use layout::Layout;
pub use syntax::{Expression, MAX_CHAIN};
pub use value::Value;

//! What the measures share that hook the functions and tracepoints which the user names.

mod facts;
mod hooked;
mod programs;
mod selection;
mod splits;

pub(crate) use facts::publish as publish_facts;
pub(crate) use hooked::Hooked;
pub(crate) use programs::HitPrograms;
pub(crate) use selection::Selection;
pub(crate) use splits::Splits;

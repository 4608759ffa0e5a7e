//! What the running Linux kernel has: symbols, BTF, tracepoints, and the settings that decide
//! whether they can be traced.
//!
//! [`Kernel`] is the way in. It turns the [`Target`]s that a user names into the [`Site`]s to hook,
//! and reads each kernel file only when a request needs it.

mod address_names;
mod btf;
mod btf_object;
mod driver;
mod environment;
pub mod errno;
mod error;
mod ftrace;
mod glob;
mod installed;
mod kernel;
mod lookalikes;
pub mod machinery;
mod module_file;
mod name_index;
mod names;
mod plain_memory;
mod preemption;
mod problem;
mod record;
mod reload;
mod resolve;
mod site;
mod suggest;
mod symbols;
mod target;
mod tracefs;
mod types;

pub use address_names::AddressNames;
pub use btf::{Btf, BtfFunction};
pub use driver::{Driver, DriverOptions};
pub use environment::{Capabilities, Environment, Lockdown};
pub use error::{Error, ErrorKind};
pub use glob::matches as glob_matches;
pub use kernel::Kernel;
pub use names::printable;
pub use plain_memory::PlainMemory;
pub use problem::Problem;
pub use record::{Field, Storage};
pub use resolve::Resolution;
pub use site::{Function, Site, Tracepoint};
pub use suggest::closest;
pub use symbols::{Symbol, Symbols};
pub use target::{FunctionTarget, LineTarget, Target, TracepointTarget};
pub use tracefs::Tracefs;
pub use types::{
    Lookup, Member, Parameter, PreemptCount, Prototype, Registers, Shape, Slot, Tag, Type, Types,
    Uncertain,
};

//! The records of a perf.data file, in file or pipe mode, of either byte order.
//!
//! [`Reader`] gives them as they were written, and [`in_time_order`] as they happened.

mod attributes;
mod chain;
mod compressed;
mod cursor;
mod features;
mod file_header;
pub mod kind;
mod order;
mod reader;
mod record;
mod sample;
mod tracing_data;

pub use attributes::{Attribute, Events, field};
pub use chain::{DeferredChain, Link, call_chain};
pub use cursor::{ByteOrder, Cursor};
pub use features::{BuildId, BuildIdEntry, Features, Timestamp, feature};
pub use order::in_time_order;
pub use reader::{Damage, Header, Reader};
pub use record::{Mode, Origin, Record};
pub use sample::{Branch, Sample};

const PIPE_HEADER_BYTES: u64 = 16;

/// Whether a recording with these first 16 bytes can be read without seeking.
pub(crate) fn is_pipe_mode(start: &[u8]) -> bool {
    let size = || Cursor::new(start.get(8..)?, ByteOrder::of_magic(start)?).u64();
    size() == Some(PIPE_HEADER_BYTES)
}

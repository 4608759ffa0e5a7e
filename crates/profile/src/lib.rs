//! The profile that every source fills and every view reads: a call tree over interned frames,
//! with one or more metrics and the accounting of the run. This crate does no I/O.

mod accounting;
mod frame;
mod histogram;
mod labels;
mod metric;
mod profile;
pub mod text;

pub use accounting::{Accounting, TargetHits};
pub use frame::{CUT_MARK, Frame, FrameId, FrameKind};
pub use histogram::Histogram;
pub use labels::Labels;
pub use metric::{Metric, Unit};
pub use profile::{NodeId, Profile};

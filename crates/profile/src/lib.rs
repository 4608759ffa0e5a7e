//! The profile that every source fills and every view reads: a call tree over interned frames,
//! with one or more metrics and the accounting of the run. This crate does no I/O.

mod accounting;
mod call_cost;
mod caption;
mod colours;
mod comparison;
pub mod demangle;
mod flame;
mod frame;
mod functions;
mod histogram;
mod labels;
mod merge;
mod metric;
mod profile;
mod site;
pub mod text;

pub use accounting::{Accounting, TargetHits};
pub use call_cost::{CallCost, Lock, SpanCounts};
pub use colours::{Owner, Rgb};
pub use comparison::{CannotCompare, Change, Comparison, Normalise, Pair};
pub use flame::{Block, BoxId, Flame, Orientation};
pub use frame::{
    CUT_MARK, Frame, FrameId, FrameKind, NO_STACK, SourceLine, UNKNOWN, bpf_program_name,
};
pub use functions::{FunctionChange, FunctionTotal};
pub use histogram::Histogram;
pub use labels::Labels;
pub use metric::{Metric, Unit, are_event_modifiers};
pub use profile::{NodeId, Profile};
pub use site::{CodeSite, KernelBuild, Place};

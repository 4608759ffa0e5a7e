//! The user-space end of stack counting: from ring records and per-CPU counters to a profile.

mod areas;
mod buckets;
mod frames;
mod tally;

pub(crate) use areas::CpuAreas;
pub(crate) use buckets::Buckets;
pub(crate) use frames::FrameNamer;
pub(crate) use tally::Tally;

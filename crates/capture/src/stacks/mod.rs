//! The user-space end of stack counting: from ring records and per-CPU counters to a profile.

mod areas;
mod buckets;
mod counters;
mod file_reader;
mod frames;
mod mapped_files;
mod names;
mod object_files;
mod tally;
mod user;
mod user_setup;

pub(crate) use areas::CpuAreas;
pub(crate) use buckets::{Buckets, News, Stack, marker};
pub(crate) use counters::Counters;
pub(crate) use frames::FrameNamer;
pub(crate) use mapped_files::MappedFiles;
pub(crate) use names::Names;
pub(crate) use tally::Tally;
pub(crate) use user_setup::take_user_stacks;

//! The user-space end of taking stacks: their settings, and the way from ring records and per-CPU
//! counters to a profile.

mod areas;
mod buckets;
mod consumer;
mod counters;
mod file_reader;
mod frames;
mod histograms;
mod machinery;
mod mapped_files;
mod names;
mod object_files;
pub(crate) mod origins;
mod setup;
mod tally;
mod user;

pub(crate) use areas::CpuAreas;
pub(crate) use buckets::{Buckets, News, Stack};
pub(crate) use consumer::Consumer;
pub(crate) use counters::Counters;
pub(crate) use frames::FrameNamer;
pub(crate) use histograms::Histograms;
pub(crate) use mapped_files::MappedFiles;
pub(crate) use names::Names;
pub(crate) use setup::{LoadedStacks, StackSetup, one_in};
pub(crate) use tally::Tally;

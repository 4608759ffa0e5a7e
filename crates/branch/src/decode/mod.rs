//! Turns each kind of trace into the same [flow](crate::flow).

mod bts;
mod pt;
mod stacks;
mod walk;

use std::ops::ControlFlow;

use crate::flow::Event;
use crate::recording::{Error, Recording, TraceInfo};

/// Takes a flow, and can end it early.
pub trait Sink {
    fn take(&mut self, events: &[Event]) -> ControlFlow<()>;

    /// This share of the trace has been given.
    fn progress(&mut self, _done: f64) {}
}

/// Keeps the whole flow.
impl Sink for Vec<Event> {
    fn take(&mut self, events: &[Event]) -> ControlFlow<()> {
        self.extend(events);
        ControlFlow::Continue(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    Pt,
    Bts,
    /// LBR, or AMD's: the last few branches before each sample.
    BranchStacks,
}

/// How often the trace had each thing that it is made of, such as a kind of packet.
pub type Counts = Vec<(&'static str, u64)>;

pub fn kind_of(recording: &Recording) -> Result<TraceKind, Error> {
    match recording.index.info.as_ref().map(|it| it.kind) {
        _ if recording.index.buffers.is_empty() => Ok(TraceKind::BranchStacks),
        Some(TraceInfo::INTEL_PT) => Ok(TraceKind::Pt),
        Some(TraceInfo::INTEL_BTS) => Ok(TraceKind::Bts),
        _ => Err(Error::Unsupported("its trace is of another kind".into())),
    }
}

/// Gives the sink all that the recording traced.
pub fn replay(recording: &Recording, sink: &mut dyn Sink) -> Result<Counts, Error> {
    match kind_of(recording)? {
        TraceKind::Pt => pt::replay(recording, sink),
        TraceKind::Bts => bts::replay(recording, sink),
        TraceKind::BranchStacks => stacks::replay(recording, sink),
    }
}

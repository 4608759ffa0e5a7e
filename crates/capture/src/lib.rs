//! Hooks kernel functions and tracepoints with BPF programs, and turns their hits into profiles.

mod bpf;
mod callers;
mod counter;
mod descriptors;
mod error;
mod events;
mod hook;
mod hotplug;
mod kallsyms;
mod losses;
mod options;
mod probes;
mod programs;
mod sample;
mod scope;
mod selection;
mod stacks;
mod syscalls;
mod timing;
mod unwinding;

pub use callers::Callers;
pub use counter::{Counter, perf_event_problem};
pub use error::Error;
pub use events::{Event, EventSource, Events};
pub use hook::{BackendReport, probe_backends};
pub use kallsyms::open_kallsyms;
pub use options::{
    Backend, CallersOptions, EventsOptions, HookOptions, Progress, Scope, Sink, Transport, Unwinder,
};
pub use programs::{Description, HeldProgram, Runs, Statistics, attachments};
pub use sample::{Chain, ChainSampler, FunctionSet, Pace, SampleOptions, Sampler};
pub use syscalls::{Syscalls, SyscallsOptions};
pub use timing::{Cost, FunctionCost, SlowCall, Span, Timing, TimingOptions, TimingReport};
pub use unwinding::{WalkBy, walk_by};

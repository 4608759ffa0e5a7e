//! Hooks kernel functions and tracepoints with BPF programs, and turns their hits into profiles.
//!
//! Each `measure` sets up its own programs, and a [`Session`] runs them. `attach` puts programs on
//! hooks, `sites` fits the user's expressions to them, and `stacks` reads what they count.

mod attach;
mod bpf;
mod counter;
mod descriptors;
mod error;
mod hotplug;
mod kallsyms;
mod measure;
mod options;
mod programs;
mod session;
mod sites;
mod stacks;
mod unwinding;

pub use bpf::page_size;
pub use counter::{Counter, perf_event_problem};
pub use error::Error;
pub use kallsyms::open_kallsyms;
pub use measure::callers::{BackendReport, Callers, CallersOptions, probe_backends};
pub use measure::errors::{Errors, ErrorsOptions, FailedCall, Failure, ResultType, Root, Watched};
pub use measure::events::{Event, EventSource, Events, EventsOptions};
pub use measure::sample::{Chain, ChainSampler, FunctionSet, Pace, SampleOptions, Sampler};
pub use measure::span::{
    SpanFigures, SpanHook, SpanKind, SpanOptions, SpanPart, SpanReport, SpanStack, Spans,
};
pub use measure::syscalls::{Syscalls, SyscallsOptions};
pub use measure::timeline::{Slice, SlowCall};
pub use measure::timing::{Cost, FunctionCost, Timing, TimingOptions, TimingReport};
pub use options::{Backend, HookOptions, Progress, Scope, Sink, StackOptions, Transport, Unwinder};
pub use programs::{Description, HeldProgram, Runs, Statistics, attachments};
pub use session::{Capture, Session};
pub use unwinding::{WalkBy, walk_by};

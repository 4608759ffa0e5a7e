//! What a caller asks of a capture.

use std::fmt;
use std::path::PathBuf;

use kflame_filter::Expression;

/// A way to hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend {
    Fentry,
    KprobeMulti,
    Kprobe,
    Tracepoint,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fentry => "fentry",
            Self::KprobeMulti => "kprobe-multi",
            Self::Kprobe => "kprobe",
            Self::Tracepoint => "tracepoint",
        })
    }
}

/// How stacks reach user space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// A stack is published once, and then only a counter moves.
    Counts,
    /// Each hit publishes the names of its frames.
    Rows,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Counts => "counts",
            Self::Rows => "rows",
        })
    }
}

/// Whose hits count. A hit must meet every condition that is set.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The next child process of this one, from its exec on, and its descendants.
    pub only_command: bool,
    /// How many programs of kflame's own that child runs first.
    pub execs_before_command: u32,
    /// A process id, as this process's PID namespace knows it.
    pub pid: Option<u32>,
    /// A version 2 cgroup and those below it.
    pub cgroup: Option<PathBuf>,
}

/// What every command that hooks has in common.
#[derive(Clone, Debug, Default)]
pub struct HookOptions {
    /// `None` takes the most exact one that really attaches.
    pub backend: Option<Backend>,
    /// Attach even if it takes minutes.
    pub force: bool,
    /// Hook modules' functions by name, so that the hooks wait for the module and never pin it.
    pub follow_reload: bool,
    /// The command takes `--follow-reload`, so messages may suggest it.
    pub offers_follow_reload: bool,
    /// Measure one hit in this many.
    pub every: u32,
    pub scope: Scope,
    /// Count only the hits for which this is true.
    pub filter: Option<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwinder {
    /// kflame's, where it can. The kernel's checks one stack in this many.
    Own {
        audit: u32,
    },
    Kernel,
}

impl Unwinder {
    pub const DEFAULT_AUDIT: u32 = 1024;
}

impl Default for Unwinder {
    fn default() -> Self {
        let audit = Self::DEFAULT_AUDIT;
        Self::Own { audit }
    }
}

/// How much of each stack is kept, and how it is found.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackOptions {
    /// How many of the innermost frames to keep.
    pub depth: usize,
    /// Keep call sites apart.
    pub offsets: bool,
    pub unwinder: Unwinder,
    /// Draw the user stack, with as many frames again, outside the kernel's.
    pub user: bool,
    /// Draw deferred work under the stack and task that queued it.
    pub through_work: bool,
    /// Continue each sleep with the stack that ended it. Only timed calls have sleeps.
    pub wakers: bool,
}

/// Takes a stream of events, on the consumer thread. While it blocks, the ring fills up.
pub trait Sink<E>: Send + 'static {
    fn event(&mut self, event: &E);
    /// This many events are missing at this place in the stream.
    fn lost(&mut self, count: u64);
    /// Nothing more is ready.
    fn flush(&mut self);
}

/// Hears how attaching goes, and can call it off.
pub trait Progress {
    fn note(&mut self, text: &str);
    fn attaching(&mut self, done: usize, total: usize);
    fn cancelled(&self) -> bool;
}

/// For hooks that the user did not ask for.
pub(crate) struct Silent;

impl Progress for Silent {
    fn note(&mut self, _: &str) {}
    fn attaching(&mut self, _: usize, _: usize) {}
    fn cancelled(&self) -> bool {
        false
    }
}

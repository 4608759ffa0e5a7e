//! What a caller asks of a capture.

use std::fmt;
use std::path::PathBuf;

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
    /// A process id, as this process's PID namespace knows it.
    pub pid: Option<u32>,
    /// A version 2 cgroup and those below it.
    pub cgroup: Option<PathBuf>,
}

/// What every command that hooks has in common.
#[derive(Clone, Debug)]
pub struct HookOptions {
    /// `None` takes whichever really attaches.
    pub backend: Option<Backend>,
    /// Attach even if it takes minutes.
    pub force: bool,
    /// Measure one hit in this many.
    pub every: u32,
    pub scope: Scope,
}

#[derive(Clone, Debug)]
pub struct CallersOptions {
    pub hooks: HookOptions,
    /// How many of the innermost frames to keep.
    pub depth: usize,
    /// Keep call sites apart.
    pub offsets: bool,
    /// `None` is `Counts`, or `Rows` where the kernel hides its addresses.
    pub transport: Option<Transport>,
    /// Recognise known stacks without the kernel's unwinder.
    pub remember: bool,
    /// Unwind one remembered hit in this many all the same, and compare.
    pub audit: u32,
    pub ring_bytes: Option<u32>,
}

/// Hears how attaching goes, and can call it off.
pub trait Progress {
    fn note(&mut self, text: &str);
    fn attaching(&mut self, done: usize, total: usize);
    fn cancelled(&self) -> bool;
}

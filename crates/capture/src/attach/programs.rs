//! What a set of hooks runs, whichever kind of hook carries it.

use kflame_kernel::Site;

use super::prologue::Code;
use super::refusal::Refusal;

/// The template that makes a tracepoint call its iterator.
pub(super) const ENABLE: &str = "kflame_enable";

/// Where a program runs, which fixes what its context is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Fentry,
    Fexit,
    /// A kprobe, at a function's entry
    Entry,
    Return,
    /// A kprobe at both
    Session,
    RawTracepoint,
    /// A kprobe on `__traceiter_NAME` or `__probestub_NAME`
    Iterator,
    /// The same, for one system call's entry
    SyscallEntry,
    SyscallExit,
    TraceEvent,
}

impl Role {
    const ALL: [Self; 10] = [
        Self::Fentry,
        Self::Fexit,
        Self::Entry,
        Self::Return,
        Self::Session,
        Self::RawTracepoint,
        Self::Iterator,
        Self::SyscallEntry,
        Self::SyscallExit,
        Self::TraceEvent,
    ];
}

pub(crate) trait Programs {
    /// A site's index is its hook number.
    fn sites(&self) -> &[Site];

    /// `None` if the hook has no use for a program there, or cannot work with one.
    fn template(&self, hook: usize, role: Role) -> Option<&'static str>;

    fn code(&self, _hook: usize, _role: Role) -> Result<Code, Refusal> {
        Ok(Code::default())
    }

    /// Whether the result lacks nothing if the kernel skips this hook.
    fn may_miss(&self, _hook: usize) -> bool {
        false
    }

    /// The room that the values of any one hit need.
    fn value_bytes(&self) -> usize {
        0
    }

    /// Whether a return kprobe would need the arguments that its function was called with.
    fn save_arguments(&self) -> bool {
        false
    }

    /// Whether they call the kernel's unwinder.
    fn unwind(&self) -> bool {
        false
    }

    /// Whether a function and its `.part` are both hooked, and must be told apart.
    fn have_parts(&self) -> bool {
        false
    }

    /// All the templates that may be needed. Relocating any others would slow the start.
    fn templates(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for hook in 0..self.sites().len() {
            for name in Role::ALL
                .into_iter()
                .filter_map(|role| self.template(hook, role))
            {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        if self
            .sites()
            .iter()
            .any(|it| matches!(it, Site::Tracepoint(_)))
        {
            names.push(ENABLE);
        }
        names
    }
}

//! The programs of `hooks/hooks.h` and `hooks/returns.h`, which call a measure's `on_hit`.

use kflame_filter::Probe;
use kflame_kernel::Site;

use super::selection::Selection;
use crate::attach::{Code, Programs, Refusal, Role};

pub(crate) struct HitPrograms<'a> {
    pub selection: &'a Selection,
    pub takes_stacks: bool,
}

impl Programs for HitPrograms<'_> {
    fn sites(&self) -> &[Site] {
        &self.selection.sites
    }

    fn template(&self, hook: usize, role: Role) -> Option<&'static str> {
        let bound = &self.selection.bounds[hook];
        let Site::Tracepoint(tracepoint) = &self.sites()[hook] else {
            return match (role, bound.at_return()) {
                (Role::Fentry, false) | (Role::Fexit, true) => Some("kflame_fentry"),
                (Role::Entry, false) => Some("kflame_kprobe"),
                (Role::Entry, true) if self.selection.saves_arguments => Some("kflame_save"),
                (Role::Return, true) => Some("kflame_return"),
                (Role::Session, true) => Some("kflame_session"),
                _ => None,
            };
        };
        let is_syscall = tracepoint.category == "syscalls";
        let is_raw = !is_syscall && !bound.reads_record();
        let is_exit = tracepoint.name.starts_with("sys_exit");
        match role {
            Role::RawTracepoint if is_raw => Some("kflame_raw_tp"),
            Role::Iterator if is_raw => Some("kflame_iter"),
            Role::SyscallEntry if is_syscall && !is_exit => Some("kflame_sysenter"),
            Role::SyscallExit if is_syscall && is_exit => Some("kflame_sysexit"),
            Role::TraceEvent if !bound.reads_arguments() => Some("kflame_event"),
            _ => None,
        }
    }

    fn code(&self, hook: usize, role: Role) -> Result<Code, Refusal> {
        let bound = &self.selection.bounds[hook];
        Ok(match (role, bound.at_return()) {
            (Role::Entry, true) => Code::default(),
            (Role::Fentry, _) => Code::new(bound, Probe::Fentry)?,
            (Role::Fexit, _) => Code::new(bound, Probe::Fexit)?,
            (Role::Entry, false) => Code::new(bound, Probe::Kprobe)?,
            (Role::Return | Role::Session, _) => Code::new(bound, Probe::Saved)?.filtering_late(),
            (Role::RawTracepoint, _) => Code::new(bound, Probe::RawTracepoint)?,
            (Role::Iterator, _) => Code::new(bound, Probe::TracepointIterator)?,
            (Role::SyscallEntry | Role::SyscallExit, _) => {
                Code::new(bound, Probe::TraceEvent)?.filtering_late()
            }
            (Role::TraceEvent, _) => Code::new(bound, Probe::TraceEvent)?,
        })
    }

    fn value_bytes(&self) -> usize {
        self.selection.value_bytes()
    }

    fn save_arguments(&self) -> bool {
        self.selection.saves_arguments
    }

    fn unwind(&self) -> bool {
        self.takes_stacks
    }

    fn have_parts(&self) -> bool {
        let is_part = |site: &Site| matches!(site, Site::Function(it) if it.is_part());
        self.sites().len() > 1 && self.sites().iter().any(is_part)
    }
}

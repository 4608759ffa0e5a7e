//! The programs at the entry and the return of each timed function.

use kflame_filter::{Bound, Probe};
use kflame_kernel::Site;

use crate::attach::{Code, Programs, Refusal, Role};
use crate::sites::Selection;

pub(super) struct TimedPrograms<'a> {
    pub selection: &'a Selection,
    pub takes_stacks: bool,
}

impl TimedPrograms<'_> {
    /// Whether the expressions have `$retval`, and so are evaluated at the return.
    pub fn await_results(&self) -> bool {
        self.selection.bounds.iter().any(Bound::at_return)
    }
}

impl Programs for TimedPrograms<'_> {
    fn sites(&self) -> &[Site] {
        &self.selection.sites
    }

    fn template(&self, _: usize, role: Role) -> Option<&'static str> {
        match role {
            Role::Fentry => Some("kflame_fentry"),
            Role::Fexit => Some("kflame_fexit"),
            Role::Entry => Some("kflame_kprobe"),
            Role::Return => Some("kflame_leave"),
            Role::Session => Some("kflame_timed"),
            _ => None,
        }
    }

    fn code(&self, hook: usize, role: Role) -> Result<Code, Refusal> {
        let bound = &self.selection.bounds[hook];
        Ok(match (role, bound.at_return()) {
            (Role::Fentry, false) => Code::new(bound, Probe::Fentry)?,
            (Role::Entry | Role::Session, false) => Code::new(bound, Probe::Kprobe)?,
            (Role::Fexit, true) => Code::new(bound, Probe::Fexit)?.filtering_late(),
            (Role::Return | Role::Session, true) => {
                Code::new(bound, Probe::Saved)?.filtering_late()
            }
            _ => Code::default(),
        })
    }

    fn value_bytes(&self) -> usize {
        match self.await_results() {
            true => 0,
            false => self.selection.value_bytes(),
        }
    }

    fn save_arguments(&self) -> bool {
        self.selection.saves_arguments
    }

    fn unwind(&self) -> bool {
        self.takes_stacks
    }
}

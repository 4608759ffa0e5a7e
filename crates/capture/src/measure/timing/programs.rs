//! The programs at the entry and the return of each timed function.

use kflame_filter::{Bound, Compiler, Insn, Probe, Query};
use kflame_kernel::{Kernel, Site};

use crate::attach::{Code, Programs, Refusal, Role};
use crate::error::Error;
use crate::sites::Selection;

pub(super) struct TimedPrograms<'a> {
    selection: &'a Selection,
    takes_stacks: bool,
    /// Code that tells a hard interrupt from a softirq, where the kernel allows that.
    in_hard_interrupt: Option<Vec<Insn>>,
}

impl<'a> TimedPrograms<'a> {
    pub fn new(
        kernel: &Kernel,
        selection: &'a Selection,
        takes_stacks: bool,
    ) -> Result<Self, Error> {
        if selection.bounds.iter().any(Bound::at_return) {
            return Err(Error::ReturnValueTooLate);
        }
        let first = selection.sites.first();
        Ok(Self {
            selection,
            takes_stacks,
            in_hard_interrupt: first.and_then(|site| hard_interrupt_test(kernel, site)),
        })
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
        let probe = match role {
            Role::Fentry => Probe::Fentry,
            Role::Entry | Role::Session => Probe::Kprobe,
            _ => return Ok(Code::default()),
        };
        let code = Code::new(&self.selection.bounds[hook], probe)?;
        Ok(code.with_late_filter(self.in_hard_interrupt.clone()))
    }

    fn value_bytes(&self) -> usize {
        self.selection.value_bytes()
    }

    fn unwind(&self) -> bool {
        self.takes_stacks
    }
}

fn hard_interrupt_test(kernel: &Kernel, site: &Site) -> Option<Vec<Insn>> {
    let query = Query {
        filter: Some("$context == irq".parse().ok()?),
        ..Query::default()
    };
    let bound = Compiler::new(kernel).bind(&query, site).ok()?;
    bound.filter(Probe::Kprobe).ok()?
}

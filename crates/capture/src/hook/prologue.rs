//! The generated code of one program: its filter, its values, and the template's arguments.

use kflame_filter::insn::{self, Insn, R0, R1, R2, R3, R6, R7, Test};
use kflame_filter::{Bound, Error, Probe};
use libbpf_rs::libbpf_sys::{BPF_CALL, BPF_FUNC_get_attach_cookie, BPF_JMP};

use crate::bpf::{LoadError, LoadTarget, Parts, Placeholder, Template};

/// Where a program gets the number of the hook that it runs for.
#[derive(Clone, Copy)]
pub(super) enum HookNumber {
    Constant(u32),
    /// One program serves many hooks, each attached with its number as the cookie.
    Cookie,
}

/// Hooks whose code is equal can share a program.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Code {
    /// It goes in front of the template, so a rejected hit costs nothing else.
    early_filter: Option<Vec<Insn>>,
    /// The template calls it, once it has gathered the arguments.
    late_filter: Option<Vec<Insn>>,
    values: Option<Vec<Insn>>,
}

impl Code {
    pub fn new(bound: &Bound, probe: Probe) -> Result<Self, Error> {
        let (filter, values) = (bound.filter(probe)?, bound.values(probe)?);
        let (early_filter, late_filter) = match probe {
            Probe::Saved => (None, filter),
            _ => (filter, None),
        };
        Ok(Self {
            early_filter,
            late_filter,
            values,
        })
    }

    /// For the entry of a timed call, whose template calls its own filter.
    pub fn with_late_filter(self, late_filter: Option<Vec<Insn>>) -> Self {
        Self {
            late_filter,
            ..self
        }
    }

    pub fn load(
        &self,
        template: &Template,
        number: HookNumber,
        target: LoadTarget<'_>,
    ) -> Result<std::os::fd::OwnedFd, LoadError> {
        let functions = [
            (Placeholder::Filter, &self.late_filter),
            (Placeholder::Values, &self.values),
        ];
        let functions = functions
            .into_iter()
            .filter_map(|(kind, code)| Some((kind, code.as_deref()?)));
        // A trace event's program hides the event from perf unless it returns 1.
        let is_trace_event = target.program_type == libbpf_rs::libbpf_sys::BPF_PROG_TYPE_TRACEPOINT;
        let parts = Parts {
            prologue: &self.prologue(number, is_trace_event.into()),
            functions: &functions.collect::<Vec<_>>(),
        };
        template.load(&parts, target)
    }

    /// Leaves the context, the hook's number and the filter's verdict in r1 to r3.
    fn prologue(&self, number: HookNumber, result_if_rejected: i32) -> Vec<Insn> {
        let mut code = match &self.early_filter {
            None => vec![insn::mov(R6, R1), insn::mov(R7, 1)],
            Some(filter) => {
                let leave_if_rejected = [
                    insn::jump_if(Test::Ne, R0, 0, 2),
                    insn::mov(R0, result_if_rejected),
                    insn::exit(),
                    // Else the verifier would check the template once for each verdict.
                    insn::forget(R0),
                    insn::mov(R7, R0),
                    insn::mov(R1, R6),
                ];
                [filter, &leave_if_rejected[..]].concat()
            }
        };
        match number {
            HookNumber::Constant(hook) => code.push(insn::mov(R2, hook as i32)),
            HookNumber::Cookie => code.extend([
                Insn::new(
                    (BPF_JMP | BPF_CALL) as u8,
                    R0,
                    R0,
                    0,
                    BPF_FUNC_get_attach_cookie as i32,
                ),
                insn::mov(R2, R0),
                insn::mov(R1, R6),
            ]),
        }
        code.push(insn::mov(R3, R7));
        code
    }
}

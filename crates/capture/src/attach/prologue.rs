//! The generated code of one program: its filter, its values, and the template's arguments.

use std::collections::BTreeMap;

use kflame_filter::insn::{self, Alu, Insn, R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, Test};
use kflame_filter::{Bound, Error, Probe};
use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys::BPF_PROG_TYPE_TRACEPOINT;

use crate::bpf::{LoadError, LoadTarget, Parts, Placeholder, Template};

/// Where a program gets the number of the hook that it runs for.
#[derive(Clone, Copy)]
pub(super) enum HookNumber {
    Constant(u32),
    /// One program serves many hooks, each attached with its number as the cookie.
    Cookie,
}

/// The BTF ids of a kprobe session's two kfuncs. From 7.0 on they take the context, which a call
/// from C could not leave open.
#[derive(Clone, Copy)]
pub(super) struct SessionCalls {
    is_return: u32,
    cookie: u32,
}

impl SessionCalls {
    pub fn of(kernel: &Kernel) -> Option<Self> {
        let btf = kernel.btf().ok()?;
        Some(Self {
            is_return: btf.function("bpf_session_is_return")?,
            cookie: btf.function("bpf_session_cookie")?,
        })
    }
}

/// Takes the context from r6.
fn call_kfunc(id: u32) -> [Insn; 2] {
    [insn::mov(R1, R6), insn::call_kfunc(id)]
}

/// Hooks whose code is equal can share a program.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Code {
    /// It goes in front of the template, so a rejected hit costs nothing else.
    early_filter: Option<Vec<Insn>>,
    /// What the template calls.
    functions: BTreeMap<Placeholder, Vec<Insn>>,
}

impl Code {
    pub fn new(bound: &Bound, probe: Probe) -> Result<Self, Error> {
        let code = Self {
            early_filter: bound.filter(probe)?,
            ..Self::default()
        };
        Ok(code
            .with(Placeholder::Values, bound.values(probe)?)
            .with(Placeholder::Operands, bound.operands(probe)?))
    }

    /// For a template that must first gather what the filter reads, and then calls it.
    pub fn filtering_late(mut self) -> Self {
        let filter = self.early_filter.take();
        self.with(Placeholder::Filter, filter)
    }

    pub fn with(mut self, placeholder: Placeholder, code: Option<Vec<Insn>>) -> Self {
        self.functions.extend(code.map(|it| (placeholder, it)));
        self
    }

    pub fn with_constant(self, placeholder: Placeholder, value: u32) -> Self {
        self.with(placeholder, Some(vec![insn::mov(R0, value as i32)]))
    }

    pub(super) fn load(
        &self,
        template: &Template,
        number: HookNumber,
        session: Option<SessionCalls>,
        target: LoadTarget<'_>,
    ) -> Result<std::os::fd::OwnedFd, LoadError> {
        let functions = self.functions.iter().map(|(&kind, code)| (kind, &code[..]));
        // Unless it returns 1, a trace event's program hides the event from perf, and a session's
        // has the function's return hooked.
        let is_trace_event = target.program_type == BPF_PROG_TYPE_TRACEPOINT;
        let parts = Parts {
            prologue: &self.prologue(
                number,
                session,
                (is_trace_event || session.is_some()).into(),
            ),
            functions: &functions.collect::<Vec<_>>(),
        };
        template.load(&parts, target)
    }

    /// Leaves the context, the hook's number and the filter's verdict in r1 to r3; for a session
    /// also the address of its cookie, and whether this is the return, in r4 and r5.
    fn prologue(
        &self,
        number: HookNumber,
        session: Option<SessionCalls>,
        result_if_rejected: i32,
    ) -> Vec<Insn> {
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
        if let Some(session) = session {
            if self.early_filter.is_some() {
                let skip_at_return = [
                    insn::alu(Alu::And, R0, 1),
                    insn::forget(R0),
                    insn::mov(R7, R0),
                    insn::mov(R1, R6),
                    // The verifier refuses a filter that is too long to jump over.
                    insn::jump_if(Test::Ne, R0, 0, i16::try_from(code.len()).unwrap_or(-1)),
                ];
                let ask = call_kfunc(session.is_return);
                code = [&[insn::mov(R6, R1)][..], &ask, &skip_at_return, &code].concat();
            }
            code.extend(call_kfunc(session.cookie));
            code.push(insn::mov(R8, R0));
            code.extend(call_kfunc(session.is_return));
            code.extend([
                insn::alu(Alu::And, R0, 1),
                insn::mov(R9, R0),
                insn::mov(R1, R6),
            ]);
        }
        match number {
            HookNumber::Constant(hook) => code.push(insn::mov(R2, hook as i32)),
            HookNumber::Cookie => code.extend([
                insn::call(insn::Helper::GetAttachCookie),
                insn::mov(R2, R0),
                insn::mov(R1, R6),
            ]),
        }
        code.push(insn::mov(R3, R7));
        if session.is_some() {
            code.extend([insn::mov(R4, R8), insn::mov(R5, R9)]);
        }
        code
    }
}

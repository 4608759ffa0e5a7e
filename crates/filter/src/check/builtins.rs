//! The `$` variables and the functions.

use kflame_kernel::{PreemptCount, Tag, Type, Uncertain, closest};

use super::{
    Checked, Checker, SUGGESTIONS,
    operand::{Location, Operand},
    ty::{Integer, Ty},
};
use crate::{
    Error,
    bound::RESULT_WORD,
    error::Span,
    ir::{BinaryOp, COMM_BYTES, Cond, Int, Test, Width},
    syntax::{Node, QUEUER},
};

pub(super) const BUILTINS: [&str; 7] = [
    "$pid", "$tid", "$comm", "$cpu", "$task", "$context", "$retval",
];
/// The values of `$context`, in the order of their numbers.
pub(super) const CONTEXTS: [&str; 3] = ["task", "softirq", "irq"];
const FUNCTIONS: [&str; 4] = ["be16", "be32", "be64", "starts_with"];

/// Set while a softirq runs. The bits above it count only `local_bh_disable`.
const SERVING_SOFTIRQ_BIT: u8 = 8;

/// A `long`. Both processors leave the upper half of the register empty for an `int`, which then
/// keeps its sign.
fn result_of_unknown_type() -> Operand {
    let register = Int::Context {
        offset: 8 * RESULT_WORD,
        width: Width::U64,
    };
    let is_int = Cond::Compare(Test::Le, register.clone(), Int::Const(u32::MAX.into()));
    let value = Int::Select {
        condition: is_int.into(),
        then: register.clone().extract(0, 32, true).into(),
        otherwise: register.into(),
    };
    Operand::integer(Integer::LONG, value)
}

impl Checker<'_> {
    pub(super) fn builtin(&mut self, node: &Node, name: &str) -> Checked {
        let lacking = |what: &str| {
            Error::at(
                &node.span,
                format!("`{name}` needs {what}, which this kernel's BTF lacks"),
            )
        };
        match name {
            "$pid" => Ok(Operand::integer(Integer::INT, Int::Pid)),
            "$tid" => Ok(Operand::integer(Integer::INT, Int::Tid)),
            "$cpu" => Ok(Operand::integer(Integer::INT, Int::Cpu)),
            "$comm" => Ok(Operand::new(
                Ty::Array(self.char().into(), COMM_BYTES as u32),
                Location::Comm,
            )),
            "$task" => {
                let task = self.task().ok_or_else(|| lacking("`struct task_struct`"))?;
                Ok(Operand::value(Ty::Composite(task).pointer(), Int::Task))
            }
            "$context" => {
                let is_inside = self.scope.uncertain == Some(Uncertain::Inside);
                let context = self.context(is_inside).ok_or_else(|| {
                    lacking("the place of the preemption count")
                        .hint("per-CPU variables need a kernel built with pahole 1.18 or later")
                })?;
                Ok(Operand::value(Ty::Context, context))
            }
            "$retval" => {
                let returns = self.scope.returns.as_ref();
                let returns = returns.map_err(|why| {
                    Error::at(&node.span, format!("`$retval` cannot be used: {why}"))
                })?;
                self.uses.result = true;
                if self.scope.uncertain == Some(Uncertain::NotLoaded) {
                    return Ok(result_of_unknown_type());
                }
                Ok(self.in_words(returns.as_ref(), RESULT_WORD))
            }
            QUEUER => Err(
                Error::at(&node.span, "`$queuer` is not known in the kernel")
                    .hint("it can only stand alone in --by"),
            ),
            _ => {
                let error = Error::at(&node.span, format!("there is no built-in `{name}`"));
                Err(match closest(name, BUILTINS, SUGGESTIONS) {
                    near if near.is_empty() => {
                        error.hint(format!("the built-ins: {}", BUILTINS.join(", ")))
                    }
                    near => error.closest(&near),
                })
            }
        }
    }

    pub(super) fn task(&self) -> Option<Type> {
        self.types.find(Tag::Struct, "task_struct").found()
    }

    /// `is_inside` says that the hook is in the middle of a function.
    pub fn context(&self, is_inside: bool) -> Option<Int> {
        let in_task = |offset: u32| Int::load(Int::Task.plus(offset.into()), Width::U32);
        let count = match self.types.preempt_count()? {
            PreemptCount::InTask { offset } => in_task(offset),
            PreemptCount::PerCpu { variable, offset } => Int::PerCpu {
                variable,
                offset: offset.try_into().ok()?,
                width: Width::U32,
            },
        };
        // PREEMPT_RT can preempt a softirq, and so keeps that part of the count in the task.
        let softirqs = match self
            .task()
            .and_then(|task| task.member("softirq_disable_cnt"))
        {
            Some(member) => in_task(member.bit_offset / 8),
            None => count.clone(),
        };
        let interrupts = Int::binary(
            BinaryOp::And,
            count,
            Int::Const(self.types.interrupt_bits().into()),
        );
        let mut in_interrupt = Cond::Compare(Test::Ne, interrupts.clone(), Int::Const(0));
        if is_inside && cfg!(target_arch = "x86_64") {
            // There a kprobe may be an int3, which counts as one NMI and one hard interrupt.
            let int3 = 0x11 << self.types.interrupt_bits().trailing_zeros();
            let is_more = Cond::Compare(Test::Ne, interrupts, Int::Const(int3));
            in_interrupt = Cond::And(in_interrupt.into(), is_more.into());
        }
        Some(Int::Select {
            condition: in_interrupt.into(),
            then: Int::Const(2).into(),
            otherwise: softirqs.extract(SERVING_SOFTIRQ_BIT, 1, false).into(),
        })
    }

    pub(super) fn call(&mut self, name: &str, span: &Span, arguments: &[Node]) -> Checked {
        match (name, arguments) {
            ("be16", [of]) => self.big_endian(of, Width::U16),
            ("be32", [of]) => self.big_endian(of, Width::U32),
            ("be64", [of]) => self.big_endian(of, Width::U64),
            ("starts_with", [text, prefix]) => {
                let sides = ((text, self.check(text)?), (prefix, self.check(prefix)?));
                self.starts_with(sides.0, sides.1)
            }
            ("starts_with", _) => Err(Error::at(span, "`starts_with` takes a string and a prefix")),
            _ if FUNCTIONS.contains(&name) => {
                Err(Error::at(span, format!("`{name}` takes one integer")))
            }
            _ => {
                let error = Error::at(span, format!("there is no function `{name}`"));
                Err(error.hint(format!("the functions: {}", FUNCTIONS.join(", "))))
            }
        }
    }

    fn big_endian(&mut self, of: &Node, width: Width) -> Checked {
        let operand = self.check(of)?;
        if operand.ty.element().is_some() {
            let (bits, text) = (width.bits(), self.text(of));
            let hint = format!("to read from there, write `be{bits}(*(u{bits} *)({text}))`");
            return Err(self.misfit(of, &operand.ty, "is not an integer").hint(hint));
        }
        let value = self.integer(of, operand)?.0.into();
        Ok(Operand::integer(
            Integer::unsigned(width),
            Int::Swap { value, width },
        ))
    }
}

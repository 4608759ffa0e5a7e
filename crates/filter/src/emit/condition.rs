//! Conditions, as jumps.

use super::{Emitter, Label, Result};
use crate::insn::{Operand, R0, R1, Test, mov};
use crate::ir::Cond;

impl Emitter {
    /// Always ends by jumping to `yes` or to `no`.
    pub(super) fn condition(&mut self, condition: &Cond, yes: Label, no: Label) -> Result {
        self.nested(|this| {
            let failed = this.code.label();
            match condition {
                Cond::Const(value) => this.code.jump(if *value { yes } else { no }),
                Cond::Not(inner) => this.condition(inner, no, yes)?,
                Cond::And(left, right) => {
                    let next = this.code.label();
                    this.condition(left, next, no)?;
                    this.code.bind(next);
                    this.condition(right, yes, no)?;
                }
                Cond::Or(left, right) => {
                    let next = this.code.label();
                    this.condition(left, yes, next)?;
                    this.code.bind(next);
                    this.condition(right, yes, no)?;
                }
                Cond::Compare(test, left, right) => {
                    let right = this.operands(left, right, failed)?;
                    this.compare(*test, right, yes, no);
                }
                Cond::Match {
                    text,
                    pattern,
                    negated,
                } => {
                    let (same, other) = if *negated { (no, yes) } else { (yes, no) };
                    this.match_text(text, pattern, same, other, failed)?;
                }
            }
            this.count_failure(failed);
            this.code.jump(no);
            Ok(())
        })
    }

    fn compare(&mut self, test: Test, mut right: Operand, yes: Label, no: Label) {
        // Interpreters differ on whether a jump extends its constant with the sign.
        if let Operand::Imm(..0) = right {
            self.code.push(mov(R1, right));
            right = R1.into();
        }
        self.code.branch(test, R0, right, yes);
        self.code.jump(no);
    }
}

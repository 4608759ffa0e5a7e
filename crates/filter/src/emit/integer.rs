//! Integer expressions and built-ins.

use super::{ADDRESS, CONTEXT, Emitter, Label, Result, WAITING};
use crate::insn::{
    Alu, Helper, Operand, R0, R1, R2, R3, R4, R10, Reg, alu, call, forget, load, mov, mov_variable,
    mov32, negate, store, swap,
};
use crate::ir::{BinaryOp, Cond, EmitError, Int, Width};

impl Emitter {
    /// Leaves the value in r0, or jumps to `failed`.
    pub(super) fn integer(&mut self, value: &Int, failed: Label) -> Result {
        self.nested(|this| this.integer_node(value, failed))
    }

    fn integer_node(&mut self, value: &Int, failed: Label) -> Result {
        match value {
            Int::Const(value) => self.code.constant(R0, *value),
            Int::Context { offset, width } => self.context(R0, (*offset).into(), width.bytes())?,
            Int::ContextAddress => self.code.extend([mov(R0, CONTEXT), forget(R0)]),
            Int::Load { address, width } => {
                self.address(address, failed)?;
                self.read_integer(*width, failed)?;
            }
            Int::Member {
                base,
                offset,
                width,
            } => {
                let done = self.code.label();
                self.try_typed_load(value, done);
                self.address(base, failed)?;
                self.code.constant(R1, (*offset).into());
                self.code.push(alu(Alu::Add, ADDRESS, R1));
                self.read_integer(*width, failed)?;
                self.code.bind(done);
            }
            Int::Extract {
                value,
                shift,
                bits,
                signed,
            } => {
                if *bits == 0 || shift.saturating_add(*bits) > 64 {
                    return Err(EmitError::OutOfRange);
                }
                self.integer(value, failed)?;
                self.extract(R0, *shift, *bits, *signed);
            }
            Int::Swap { value, width } => {
                self.integer(value, failed)?;
                match width {
                    Width::U8 => self.extract(R0, 0, 8, false),
                    _ => self.code.push(swap(R0, *width)),
                }
            }
            Int::Negate(value) => {
                self.integer(value, failed)?;
                self.code.push(negate(R0));
            }
            Int::Complement(value) => {
                self.integer(value, failed)?;
                self.code.push(alu(Alu::Xor, R0, -1));
            }
            Int::Binary(op, left, right) => {
                let right = self.operands(left, right, failed)?;
                self.arithmetic(*op, right);
            }
            Int::Bool(condition) => {
                self.select(condition, &Int::Const(1), &Int::Const(0), failed)?
            }
            Int::Select {
                condition,
                then,
                otherwise,
            } => self.select(condition, then, otherwise, failed)?,
            Int::Pid => self.task_id(32)?,
            Int::Tid => self.task_id(0)?,
            Int::Cpu => self
                .code
                .extend([call(Helper::GetSmpProcessorId), mov32(R0, R0)]),
            Int::Task => self.code.push(call(Helper::GetCurrentTask)),
            Int::PerCpu {
                variable,
                offset,
                width,
            } => {
                let offset = i16::try_from(*offset).map_err(|_| EmitError::OutOfRange)?;
                self.code.extend(mov_variable(R1, *variable));
                self.code.extend([
                    call(Helper::ThisCpuPtr),
                    load(*width, R0, R0, offset),
                    forget(R0),
                ]);
            }
        }
        Ok(())
    }

    /// Leaves the value in [`ADDRESS`].
    pub(super) fn address(&mut self, address: &Int, failed: Label) -> Result {
        self.integer(address, failed)?;
        self.code.push(mov(ADDRESS, R0));
        Ok(())
    }

    /// Leaves `left` in r0. `right` becomes r1 or a constant.
    pub(super) fn operands(&mut self, left: &Int, right: &Int, failed: Label) -> Result<Operand> {
        self.integer(left, failed)?;
        match right {
            Int::Const(value) => match i32::try_from(*value as i64) {
                Ok(immediate) => return Ok(immediate.into()),
                Err(_) => self.code.constant(R1, *value),
            },
            Int::Context { offset, width } => self.context(R1, (*offset).into(), width.bytes())?,
            _ => self.second_operand(right, failed)?,
        }
        Ok(R1.into())
    }

    /// Evaluates `right` into r1, and keeps r0.
    fn second_operand(&mut self, right: &Int, failed: Label) -> Result {
        // Otherwise the verifier would check `right` again for each thing it knows about r0.
        self.code.push(forget(R0));
        if !self.can_wait_in_register {
            return self.with_stack(8, |this, slot| {
                this.code.push(store(Width::U64, R10, slot, R0));
                this.integer(right, failed)?;
                this.code
                    .extend([mov(R1, R0), load(Width::U64, R0, R10, slot)]);
                Ok(())
            });
        }
        self.can_wait_in_register = false;
        self.code.push(mov(WAITING, R0));
        self.integer(right, failed)?;
        self.code.extend([mov(R1, R0), mov(R0, WAITING)]);
        self.can_wait_in_register = true;
        Ok(())
    }

    fn arithmetic(&mut self, op: BinaryOp, right: Operand) {
        let op = match op {
            BinaryOp::Add => Alu::Add,
            BinaryOp::Sub => Alu::Sub,
            BinaryOp::Mul => Alu::Mul,
            BinaryOp::Div => Alu::Div,
            BinaryOp::Rem => Alu::Rem,
            BinaryOp::SignedDiv => return self.divide_signed(Alu::Div, right),
            BinaryOp::SignedRem => return self.divide_signed(Alu::Rem, right),
            BinaryOp::And => Alu::And,
            BinaryOp::Or => Alu::Or,
            BinaryOp::Xor => Alu::Xor,
            BinaryOp::Shl => Alu::Shl,
            BinaryOp::Shr => Alu::Shr,
            BinaryOp::SignedShr => Alu::SignedShr,
        };
        // The verifier refuses a constant divisor of 0, and a constant shift of 64 or more.
        match (op, right) {
            (Alu::Div, Operand::Imm(0)) => self.code.push(mov(R0, 0)),
            (Alu::Rem, Operand::Imm(0)) => {}
            (Alu::Shl | Alu::Shr | Alu::SignedShr, Operand::Imm(count)) => {
                self.code.push(alu(op, R0, count & 63));
            }
            (Alu::Shl | Alu::Shr | Alu::SignedShr, Operand::Reg(count)) => {
                self.code
                    .extend([alu(Alu::And, count, 63), alu(op, R0, count)]);
            }
            _ => self.code.push(alu(op, R0, right)),
        }
    }

    /// Divides the magnitudes, and then gives the result its sign.
    fn divide_signed(&mut self, op: Alu, right: Operand) {
        let sign_of = |sign, value| [mov(sign, value), alu(Alu::SignedShr, sign, 63)];
        let negate_if = |value, sign: Reg| [alu(Alu::Xor, value, sign), alu(Alu::Sub, value, sign)];
        self.code.push(mov(R4, right));
        for (value, sign) in [(R0, R2), (R4, R3)] {
            self.code.extend(sign_of(sign, value));
            self.code.extend(negate_if(value, sign));
        }
        self.code.push(alu(op, R0, R4));
        if op == Alu::Div {
            self.code.push(alu(Alu::Xor, R2, R3));
        }
        self.code.extend(negate_if(R0, R2));
    }

    pub(super) fn extract(&mut self, value: Reg, shift: u8, bits: u8, signed: bool) {
        let (shift, bits) = (i32::from(shift), i32::from(bits));
        match (shift, bits, signed) {
            (_, 64, _) => {}
            (0, 32, false) => self.code.push(mov32(value, value)),
            (0, ..32, false) => self
                .code
                .push(alu(Alu::And, value, i32::MAX >> (31 - bits))),
            _ => {
                if shift + bits < 64 {
                    self.code.push(alu(Alu::Shl, value, 64 - shift - bits));
                }
                let down = if signed { Alu::SignedShr } else { Alu::Shr };
                self.code.push(alu(down, value, 64 - bits));
            }
        }
    }

    fn select(&mut self, condition: &Cond, then: &Int, otherwise: &Int, failed: Label) -> Result {
        let (yes, no, done) = (self.code.label(), self.code.label(), self.code.label());
        self.condition(condition, yes, no)?;
        self.code.bind(yes);
        self.integer(then, failed)?;
        self.code.jump(done);
        self.code.bind(no);
        self.integer(otherwise, failed)?;
        self.code.bind(done);
        self.code.push(forget(R0));
        Ok(())
    }

    /// Both helpers give the thread in the low half and the process in the high half.
    fn task_id(&mut self, shift: u8) -> Result {
        match self.options.pid_namespace {
            None => self.code.push(call(Helper::GetCurrentPidTgid)),
            Some(namespace) => self.with_stack(8, |this, ids| {
                this.code.constant(R1, namespace.device);
                this.code.constant(R2, namespace.inode);
                this.point(R3, R10, ids);
                this.code.extend([
                    mov(R4, 8),
                    call(Helper::GetNsCurrentPidTgid),
                    load(Width::U64, R0, R10, ids),
                ]);
                Ok(())
            })?,
        }
        self.extract(R0, shift, 32, false);
        Ok(())
    }
}

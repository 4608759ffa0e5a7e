//! From [`crate::ir`] to BPF instructions.
//!
//! The code has only forward jumps, uses no maps and falls off its end. It may clobber r0 to r9
//! and [`STACK_BYTES`] below r10. An expression leaves its value in r0; r1 to r5 are scratch.

mod assembler;
mod condition;
mod glob;
mod integer;
mod memory;
mod output;
mod text;

use crate::insn::{Alu, Insn, R0, R1, R2, R6, R7, R8, R9, Reg, alu, forget, mov};
use crate::ir::{Cond, EmitError, Int, Options, Output};
use assembler::{Assembler, Label};

/// The most stack that the code uses.
pub const STACK_BYTES: usize = 192;
/// Bounds the emitter's own recursion.
const MAX_DEPTH: usize = 400;

const CONTEXT: Reg = R6;
/// In a filter, the outermost left operand that waits for its right one.
const WAITING: Reg = R7;
/// In the code for values, where they go.
const BUFFER: Reg = R7;
/// The address being read. It outlives calls, but not the evaluation of another expression.
const ADDRESS: Reg = R8;
/// Twice the number of failed reads.
const FAILURES: Reg = R9;

type Result<T = ()> = std::result::Result<T, EmitError>;

/// In: r1 is the context. Out: r0 is `failed reads << 1 | matched`, and r6 is the context.
pub fn filter(condition: &Cond, options: &Options) -> Result<Vec<Insn>> {
    let mut emitter = Emitter::new(options);
    let (yes, no) = (emitter.code.label(), emitter.code.label());
    emitter.condition(condition, yes, no)?;
    emitter.code.bind(yes);
    emitter.code.push(alu(Alu::Or, FAILURES, 1));
    emitter.code.bind(no);
    emitter.code.push(mov(R0, FAILURES));
    emitter.code.finish()
}

/// In: r1 is the context, and r2 a buffer of `bytes`, all of which is written.
/// Out: r0 is the number of failed reads.
pub fn values(outputs: &[Output], bytes: usize, options: &Options) -> Result<Vec<Insn>> {
    let mut emitter = Emitter::new(options);
    emitter.can_wait_in_register = false;
    emitter.code.push(mov(BUFFER, R2));
    emitter.outputs(outputs, bytes)?;
    emitter
        .code
        .extend([mov(R0, FAILURES), alu(Alu::Shr, R0, 1)]);
    emitter.code.finish()
}

/// Out: r0 is the value, or 0 if a read fails.
pub fn number(value: &Int, options: &Options) -> Result<Vec<Insn>> {
    let mut emitter = Emitter::new(options);
    let (failed, done) = (emitter.code.label(), emitter.code.label());
    emitter.integer(value, failed)?;
    emitter.code.jump(done);
    emitter.code.bind(failed);
    emitter.code.push(mov(R0, 0));
    emitter.code.bind(done);
    emitter.code.finish()
}

struct Emitter {
    code: Assembler,
    options: Options,
    stack_used: usize,
    depth: usize,
    can_wait_in_register: bool,
}

impl Emitter {
    fn new(options: &Options) -> Emitter {
        let mut code = Assembler::default();
        // If the verifier knew the count, it would check the rest once for each of its values.
        code.extend([mov(CONTEXT, R1), mov(FAILURES, 0), forget(FAILURES)]);
        Emitter {
            code,
            options: *options,
            stack_used: 0,
            depth: 0,
            can_wait_in_register: true,
        }
    }

    /// Lends `body` some stack, by its offset from r10.
    fn with_stack(&mut self, bytes: usize, body: impl FnOnce(&mut Self, i16) -> Result) -> Result {
        let before = self.stack_used;
        self.stack_used += bytes.next_multiple_of(8);
        if self.stack_used > STACK_BYTES {
            return Err(EmitError::TooDeep);
        }
        body(self, -(self.stack_used as i16))?;
        self.stack_used = before;
        Ok(())
    }

    fn nested(&mut self, body: impl FnOnce(&mut Self) -> Result) -> Result {
        self.code.check_length()?;
        if self.depth == MAX_DEPTH {
            return Err(EmitError::TooDeep);
        }
        self.depth += 1;
        body(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Places the code that `failed` leads to. What comes before must end in a jump.
    fn count_failure(&mut self, failed: Label) {
        self.code.bind(failed);
        self.code.push(alu(Alu::Add, FAILURES, 2));
    }
}

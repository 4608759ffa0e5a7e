//! Reads of the context and of memory.
//!
//! A direct load costs a tenth of a helper call, but gives 0 if it faults or the address is a
//! user's. So any other result stands, and a 0 is read again with a helper.

use super::{ADDRESS, CONTEXT, Emitter, Label, Result};
use crate::insn::{
    Alu, Helper, R0, R1, R2, R3, R10, Reg, Test, alu, call, call_kfunc, forget, load, mov,
};
use crate::ir::{EmitError, Int, RdonlyCast, Width};

/// The smallest page of any architecture.
pub const PAGE_BYTES: i32 = 4096;

/// The helpers for one kind of read.
#[derive(Clone, Copy)]
pub struct Reader {
    kernel: Helper,
    user: Helper,
}

/// Gives 0, or an error and a buffer of zeros.
pub const BYTES: Reader = Reader {
    kernel: Helper::ProbeReadKernel,
    user: Helper::ProbeReadUser,
};
/// Stops after a NUL, or puts one in the last byte. Gives the length, or fails like [`BYTES`].
pub const STRING: Reader = Reader {
    kernel: Helper::ProbeReadKernelStr,
    user: Helper::ProbeReadUserStr,
};

impl Emitter {
    pub(super) fn point(&mut self, dst: Reg, base: Reg, offset: i16) {
        self.code.push(mov(dst, base));
        if offset != 0 {
            self.code.push(alu(Alu::Add, dst, i32::from(offset)));
        }
    }

    /// Loads 1 to 8 bytes of the context. It clobbers only r2.
    ///
    /// The verifier wants aligned loads, and a trace event refuses a program that reads past the
    /// end of its record.
    pub(super) fn context(&mut self, dst: Reg, offset: usize, bytes: usize) -> Result {
        let mut done = 0;
        while done < bytes {
            let at = offset + done;
            let part = if done == 0 { dst } else { R2 };
            let fits =
                |width: &Width| at.is_multiple_of(width.bytes()) && width.bytes() <= bytes - done;
            let width = Width::ALL.into_iter().rfind(fits).unwrap_or(Width::U8);
            let at = i16::try_from(at).map_err(|_| EmitError::OutOfRange)?;
            if self.options.typed_context {
                self.code
                    .extend([load(Width::U64, part, CONTEXT, at & !7), forget(part)]);
                self.extract(part, (at % 8 * 8) as u8, width.bits(), false);
            } else {
                self.code
                    .extend([load(width, part, CONTEXT, at), forget(part)]);
            }
            if done > 0 {
                self.code.extend([
                    alu(Alu::Shl, part, done as i32 * 8),
                    alu(Alu::Or, dst, part),
                ]);
            }
            done += width.bytes();
        }
        Ok(())
    }

    /// Jumps to `done` with the member in r0, if typed loads reach it and it is not 0.
    pub(super) fn try_typed_load(&mut self, member: &Int, done: Label) {
        // Kernels that have the cast also mark some typed pointers as possibly null.
        if !self.options.typed_context || self.options.rdonly_cast.is_some() {
            return;
        }
        let Some(path) = typed_path(member) else {
            return;
        };
        let mut base = CONTEXT;
        for (offset, width) in path.into_iter().rev() {
            self.code.push(load(width, R0, base, offset));
            base = R0;
        }
        self.code.push(forget(R0));
        self.code.branch(Test::Ne, R0, 0, done);
    }

    /// Jumps to `skip` if [`ADDRESS`] is a user's, and the kernel would not refuse to load from it.
    /// On arm64 such a load takes a real page fault, which may sleep or repeat for ever.
    pub(super) fn guard_direct_load(&mut self, cast: RdonlyCast, skip: Label) {
        if cast.needs_guard {
            self.code.extend([mov(R1, ADDRESS), forget(R1)]);
            self.code.branch(Test::SignedGe, R1, 0, skip);
        }
    }

    /// Loads r0 from [`ADDRESS`] plus `offset`.
    pub(super) fn load_directly(&mut self, cast: RdonlyCast, offset: i16, width: Width) {
        self.point(R1, ADDRESS, offset);
        self.code.extend([
            mov(R2, cast.structure as i32),
            call_kfunc(cast.function),
            load(width, R0, R0, 0),
        ]);
    }

    /// Reads r0 from [`ADDRESS`].
    pub(super) fn read_integer(&mut self, width: Width, failed: Label) -> Result {
        let done = self.code.label();
        if let Some(cast) = self.options.rdonly_cast {
            let give_up = self.code.label();
            self.guard_direct_load(cast, give_up);
            self.load_directly(cast, 0, width);
            self.code.branch(Test::Ne, R0, 0, done);
            self.code.bind(give_up);
        }
        self.with_stack(8, |this, slot| {
            this.read(BYTES, (R10, slot), width.bytes(), failed);
            this.code.branch(Test::Ne, R0, 0, failed);
            this.code.push(load(width, R0, R10, slot));
            Ok(())
        })?;
        self.code.bind(done);
        Ok(())
    }

    /// Copies from [`ADDRESS`], and leaves the helper's result in r0.
    ///
    /// A member of a null pointer jumps to `null` instead, which saves a page fault.
    pub(super) fn read(&mut self, reader: Reader, to: (Reg, i16), bytes: usize, null: Label) {
        let (kernel, done) = (self.code.label(), self.code.label());
        self.point(R1, to.0, to.1);
        // What the tests below teach the verifier must not stick to the address.
        self.code
            .extend([mov(R2, bytes as i32), mov(R3, ADDRESS), forget(R3)]);
        self.code.branch(Test::SignedLt, R3, 0, kernel);
        self.code.branch(Test::Lt, R3, PAGE_BYTES, null);
        self.code.push(call(reader.user));
        self.code.jump(done);
        self.code.bind(kernel);
        self.code.push(call(reader.kernel));
        self.code.bind(done);
    }
}

/// The loads that lead from the context to `member`, last first.
fn typed_path(mut member: &Int) -> Option<Vec<(i16, Width)>> {
    let mut path = Vec::new();
    loop {
        match member {
            Int::Member {
                base,
                offset,
                width,
            } if path.is_empty() || *width == Width::U64 => {
                path.push((i16::try_from(*offset).ok()?, *width));
                member = base;
            }
            Int::Context {
                offset,
                width: Width::U64,
            } if offset.is_multiple_of(8) => {
                path.push((i16::try_from(*offset).ok()?, Width::U64));
                return Some(path);
            }
            _ => return None,
        }
    }
}

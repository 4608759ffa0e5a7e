//! Writing values to the buffer.

use super::memory::{BYTES, STRING};
use super::{ADDRESS, BUFFER, Emitter, Label, Result};
use crate::insn::{Alu, R0, R10, Test, alu, load, store};
use crate::ir::{
    COMM_BYTES, EmitError, Int, MARK_CUT, MARK_UNREADABLE, Output, Source, Text, Width,
};

/// The ways in which writing a value can end, other than by falling through.
#[derive(Clone, Copy)]
struct Exits {
    done: Label,
    cut: Label,
    failed: Label,
}

impl Emitter {
    pub(super) fn outputs(&mut self, outputs: &[Output], bytes: usize) -> Result {
        let is_valid = bytes.is_multiple_of(8) && i16::try_from(bytes).is_ok();
        if !is_valid || !outputs.iter().all(|output| fits(output, bytes)) {
            return Err(EmitError::OutOfRange);
        }
        for offset in (0..bytes as i16).step_by(8) {
            self.code.push(store(Width::U64, BUFFER, offset, 0));
        }
        outputs.iter().try_for_each(|output| self.output(output))
    }

    fn output(&mut self, output: &Output) -> Result {
        let exits = Exits {
            done: self.code.label(),
            cut: self.code.label(),
            failed: self.code.label(),
        };
        let offset = output.offset as i16;
        match &output.source {
            Source::Int(value) => {
                self.integer(value, exits.failed)?;
                self.code.push(store(Width::U64, BUFFER, offset, R0));
            }
            Source::Text { text, capacity } => self.write_text(text, offset, *capacity, exits)?,
            Source::Bytes { address, length } => {
                self.address(address, exits.failed)?;
                if *length > 0 {
                    self.read(BYTES, (BUFFER, offset), *length, exits.failed);
                    self.code.branch(Test::Ne, R0, 0, exits.failed);
                }
            }
        }
        let mark = |mark: u8| store(Width::U8, BUFFER, output.mark as i16, i32::from(mark));
        self.code.jump(exits.done);
        self.code.bind(exits.cut);
        self.code.push(mark(MARK_CUT));
        self.code.jump(exits.done);
        self.count_failure(exits.failed);
        self.code.push(mark(MARK_UNREADABLE));
        self.code.bind(exits.done);
        Ok(())
    }

    fn write_text(&mut self, text: &Text, offset: i16, capacity: usize, exits: Exits) -> Result {
        match text {
            Text::Memory { address, .. } => self.address(address, exits.failed)?,
            Text::Context { offset, .. } => {
                self.address(&Int::ContextAddress.plus((*offset).into()), exits.failed)?;
            }
            Text::Comm => return self.write_comm(offset, capacity, exits),
        }
        let bytes = capacity.min(text.limit());
        if bytes > 0 {
            self.read(STRING, (BUFFER, offset), bytes, exits.failed);
            self.code.branch(Test::SignedLt, R0, 0, exits.failed);
            self.code
                .branch(Test::SignedLt, R0, bytes as i32, exits.done);
            // The helper has put a NUL in place of the last byte.
            let last = bytes as i16 - 1;
            self.code.push(alu(Alu::Add, ADDRESS, i32::from(last)));
            self.read_integer(Width::U8, exits.cut)?;
            self.code.push(store(Width::U8, BUFFER, offset + last, R0));
            self.code.branch(Test::Eq, R0, 0, exits.done);
            self.code.push(alu(Alu::Add, ADDRESS, 1));
        }
        if bytes < text.limit() {
            self.read_integer(Width::U8, if bytes > 0 { exits.cut } else { exits.failed })?;
            self.code.branch(Test::Ne, R0, 0, exits.cut);
        }
        Ok(())
    }

    /// Stops at the NUL, since not every kernel pads the name.
    fn write_comm(&mut self, offset: i16, capacity: usize, exits: Exits) -> Result {
        self.with_stack(COMM_BYTES, |this, comm| {
            this.read_comm(comm);
            for index in 0..COMM_BYTES.min(capacity + 1) as i16 {
                this.code.push(load(Width::U8, R0, R10, comm + index));
                this.code.branch(Test::Eq, R0, 0, exits.done);
                if index as usize == capacity {
                    this.code.jump(exits.cut);
                } else {
                    this.code.push(store(Width::U8, BUFFER, offset + index, R0));
                }
            }
            Ok(())
        })
    }
}

fn fits(output: &Output, bytes: usize) -> bool {
    let (size, alignment) = match output.source {
        Source::Int(_) => (8, 8),
        Source::Text { capacity, .. } => (capacity, 1),
        Source::Bytes { length, .. } => (length, 1),
    };
    output.mark < bytes
        && output.offset.is_multiple_of(alignment)
        && output.offset.saturating_add(size) <= bytes
}

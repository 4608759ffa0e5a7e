//! Reading strings chunk by chunk, and comparing them with literals.

use super::memory::{BYTES, PAGE_BYTES, STRING};
use super::{ADDRESS, Emitter, Label, Result};
use crate::insn::{Alu, Helper, R0, R1, R2, R10, Test, alu, call, load, mov, store};
use crate::ir::{CHUNK_BYTES, COMM_BYTES, Pattern, RdonlyCast, Text, Width};

/// Past this, one helper call is cheaper than direct loads.
const MAX_DIRECT_BYTES: usize = 32;

impl Emitter {
    /// Always ends by jumping to one of the labels.
    pub(super) fn match_text(
        &mut self,
        text: &Text,
        pattern: &Pattern,
        yes: Label,
        no: Label,
        failed: Label,
    ) -> Result {
        if let Text::Memory { address, .. } = text {
            self.address(address, failed)?;
        }
        let (literal, is_whole) = match pattern {
            Pattern::Equal(literal) => (literal, true),
            Pattern::Prefix(literal) => (literal, false),
            Pattern::Glob(parts) => return self.match_glob(text, parts, yes, no, failed),
        };
        let is_possible = literal.len() <= text.limit() && !literal.contains(&0);
        let mut expected = if is_possible {
            literal.clone()
        } else {
            Vec::new()
        };
        if is_possible && is_whole && literal.len() < text.limit() {
            expected.push(0);
        }
        // Even a foregone conclusion needs a string that can be read.
        let needed = expected.len().max(1).min(text.limit());
        self.for_each_word(text, needed, failed, |this, position, bytes| {
            if let Some(expected) = expected.get(position..position + bytes) {
                this.expect_word(expected, no);
            }
        })?;
        self.code.jump(if is_possible { yes } else { no });
        Ok(())
    }

    fn expect_word(&mut self, expected: &[u8], no: Label) {
        let word = expected
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte));
        if let Ok(immediate) = i32::try_from(word) {
            self.code.branch(Test::Ne, R0, immediate, no);
        } else {
            self.code.constant(R1, word);
            self.code.branch(Test::Ne, R0, R1, no);
        }
    }

    /// Puts the first `length` bytes in r0, up to 8 at a time, and tells `visit` their position
    /// and number. Bytes after a NUL are arbitrary, and `visit` must jump away when it meets one.
    pub(super) fn for_each_word(
        &mut self,
        text: &Text,
        length: usize,
        failed: Label,
        mut visit: impl FnMut(&mut Self, usize, usize),
    ) -> Result {
        let room = match text {
            Text::Memory { .. } => length.min(CHUNK_BYTES),
            Text::Context { .. } => 0,
            Text::Comm => COMM_BYTES,
        };
        self.with_stack(room, |this, chunk| {
            for position in (0..length).step_by(8) {
                this.code.check_length()?;
                let (left, in_chunk) = (length - position, position % CHUNK_BYTES);
                match text {
                    Text::Memory { .. } if in_chunk == 0 => {
                        if position > 0 {
                            this.code.push(alu(Alu::Add, ADDRESS, CHUNK_BYTES as i32));
                        }
                        this.read_chunk(chunk, left.min(CHUNK_BYTES), failed);
                    }
                    Text::Comm if position == 0 => this.read_comm(chunk),
                    _ => {}
                }
                let bytes = left.min(8);
                if let Text::Context { offset, .. } = text {
                    this.context(R0, usize::from(*offset) + position, bytes)?;
                } else {
                    let width = covering(bytes);
                    this.code
                        .push(load(width, R0, R10, chunk + in_chunk as i16));
                    if bytes < width.bytes() {
                        this.extract(R0, 0, bytes as u8 * 8, false);
                    }
                }
                visit(this, position, bytes);
            }
            Ok(())
        })
    }

    pub(super) fn read_comm(&mut self, slot: i16) {
        self.point(R1, R10, slot);
        self.code
            .extend([mov(R2, COMM_BYTES as i32), call(Helper::GetCurrentComm)]);
    }

    fn read_chunk(&mut self, chunk: i16, bytes: usize, failed: Label) {
        let done = self.code.label();
        if let Some(cast) = self.options.rdonly_cast
            && bytes <= MAX_DIRECT_BYTES
        {
            self.try_direct_chunk(cast, chunk, bytes, done);
        }
        // The verifier wants all of the last load's bytes written.
        if covering(bytes % 8).bytes() > bytes % 8 && !bytes.is_multiple_of(8) {
            self.code
                .push(store(Width::U64, R10, chunk + (bytes / 8 * 8) as i16, 0));
        }
        self.read(BYTES, (R10, chunk), bytes, failed);
        self.code.branch(Test::Eq, R0, 0, done);
        // The string may end before the memory does. Reading up to its NUL is slower.
        self.read(STRING, (R10, chunk), bytes, failed);
        self.code.branch(Test::SignedLt, R0, 0, failed);
        self.code.bind(done);
    }

    /// A first word that is not 0 shows that its whole page can be read.
    fn try_direct_chunk(&mut self, cast: RdonlyCast, chunk: i16, bytes: usize, done: Label) {
        let give_up = self.code.label();
        self.guard_direct_load(cast, give_up);
        if bytes > 8 {
            self.code
                .extend([mov(R1, ADDRESS), alu(Alu::And, R1, PAGE_BYTES - 1)]);
            let last_start = PAGE_BYTES - bytes.next_multiple_of(8) as i32;
            self.code.branch(Test::Gt, R1, last_start, give_up);
        }
        for position in (0..bytes).step_by(8) {
            self.load_directly(cast, position as i16, covering(bytes - position));
            if position == 0 {
                self.code.branch(Test::Eq, R0, 0, give_up);
            }
            self.code
                .push(store(Width::U64, R10, chunk + position as i16, R0));
        }
        self.code.jump(done);
        self.code.bind(give_up);
    }
}

/// The narrowest load that takes in `bytes`, or else the widest.
fn covering(bytes: usize) -> Width {
    Width::from_bytes(bytes.next_power_of_two()).unwrap_or(Width::U64)
}

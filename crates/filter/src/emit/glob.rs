//! Globs, matched against 8 bytes at a time with one branch for each 8.
//!
//! The top bit of each byte of a register stands for a position in the word, and the other bits
//! mean nothing. [`MISSED`] has it clear where the parts so far can end just before that position.
//! Each part keeps a byte on the stack for what it carries into the next word.

use super::{Emitter, Label, Result};
use crate::insn::{Alu, R0, R1, R2, R3, R4, R5, R10, Reg, Test, alu, load, mov, negate, store};
use crate::ir::{EmitError, GlobPart, MAX_GLOB_PARTS, MAX_GLOB_TEXT, Text, Width};

const WORD: Reg = R0;
/// The word without its top bits, so that adding to a byte leaves the next one alone.
const LOW_BITS: Reg = R1;
const MISSED: Reg = R2;
/// 0x7f in every byte.
const LOW_MASK: Reg = R5;

const TOP_BIT: i32 = 0x80;

fn in_every_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

impl Emitter {
    pub(super) fn match_glob(
        &mut self,
        text: &Text,
        parts: &[GlobPart],
        yes: Label,
        no: Label,
        failed: Label,
    ) -> Result {
        if parts.len() > MAX_GLOB_PARTS {
            return Err(EmitError::GlobTooLong);
        }
        let length = text.limit().min(MAX_GLOB_TEXT);
        let ended = self.code.label();
        self.with_stack(parts.len(), |this, carries| {
            this.for_each_word(text, length, failed, |this, position, bytes| {
                this.glob_word(parts, carries, position == 0);
                // A short word is padded with NULs.
                if bytes == 8 {
                    this.code.branch(Test::Ne, R3, 0, ended);
                }
            })?;
            if length < text.limit() {
                this.code.jump(failed);
            } else if length.is_multiple_of(8) {
                this.code.push(mov(WORD, 0));
                this.glob_word(parts, carries, length == 0);
            }
            Ok(())
        })?;
        self.code.bind(ended);
        // Only the first NUL counts.
        self.code.extend([
            mov(R4, R3),
            negate(R4),
            alu(Alu::And, R3, R4),
            alu(Alu::And, R3, MISSED),
        ]);
        self.code.branch(Test::Eq, R3, 0, yes);
        self.code.jump(no);
        Ok(())
    }

    /// Runs every part over the word, and leaves in r3 the top bit of each NUL and nothing else.
    fn glob_word(&mut self, parts: &[GlobPart], carries: i16, is_first: bool) {
        self.code.constant(LOW_MASK, in_every_byte(0x7f));
        self.code.extend([
            mov(LOW_BITS, WORD),
            alu(Alu::And, LOW_BITS, LOW_MASK),
            mov(MISSED, if is_first { !TOP_BIT } else { -1 }),
        ]);
        for (part, carry) in parts.iter().zip(carries..) {
            match part {
                GlobPart::Star => {
                    self.spread(carry, is_first);
                    continue;
                }
                GlobPart::Any => {}
                GlobPart::Byte(byte) => self.miss_other_bytes(*byte),
                GlobPart::Class { ranges, negated } => self.miss_outside(ranges, *negated),
            }
            self.advance(carry, is_first);
        }
        self.code.extend([
            mov(R3, LOW_BITS),
            alu(Alu::Add, R3, LOW_MASK),
            alu(Alu::Or, R3, WORD),
            alu(Alu::Or, R3, LOW_MASK),
            alu(Alu::Xor, R3, -1),
        ]);
    }

    fn miss_other_bytes(&mut self, byte: u8) {
        self.code.constant(R3, in_every_byte(byte & 0x7f));
        self.code.extend([
            alu(Alu::Xor, R3, LOW_BITS),
            alu(Alu::Add, R3, LOW_MASK),
            alu(Alu::Or, MISSED, R3),
        ]);
        if byte.is_ascii() {
            self.code.push(alu(Alu::Or, MISSED, WORD));
        } else {
            self.code.extend([
                mov(R3, WORD),
                alu(Alu::Xor, R3, -1),
                alu(Alu::Or, MISSED, R3),
            ]);
        }
    }

    fn miss_outside(&mut self, ranges: &[(u8, u8)], negated: bool) {
        let inside = LOW_MASK;
        self.code.push(mov(inside, 0));
        for &(first, last) in ranges.iter().filter(|(first, last)| first <= last) {
            self.at_least(R3, first.into());
            self.at_least(R4, u16::from(last) + 1);
            self.code
                .extend([alu(Alu::Xor, R3, R4), alu(Alu::Or, inside, R3)]);
        }
        if !negated {
            self.code.push(alu(Alu::Xor, inside, -1));
        }
        self.code.push(alu(Alu::Or, MISSED, inside));
        self.code.constant(LOW_MASK, in_every_byte(0x7f));
    }

    /// Sets the top bit of each byte that is `bound` or more. `bound` goes up to 256.
    fn at_least(&mut self, dst: Reg, bound: u16) {
        let (gap, with_top_bit) = match bound {
            ..=128 => (128 - bound, Alu::Or),
            _ => (256 - bound, Alu::And),
        };
        self.code.constant(dst, in_every_byte(gap as u8));
        self.code
            .extend([alu(Alu::Add, dst, LOW_BITS), alu(with_top_bit, dst, WORD)]);
    }

    /// Moves every position on by one.
    fn advance(&mut self, carry: i16, is_first: bool) {
        self.code.push(if is_first {
            mov(R3, TOP_BIT)
        } else {
            load(Width::U8, R3, R10, carry)
        });
        self.save_carry(carry);
        self.code
            .extend([alu(Alu::Shl, MISSED, 8), alu(Alu::Or, MISSED, R3)]);
    }

    /// Reaches every position from the first one reached.
    fn spread(&mut self, carry: i16, is_first: bool) {
        if !is_first {
            self.code.extend([
                load(Width::U8, R3, R10, carry),
                alu(Alu::Or, R3, !0xff),
                alu(Alu::And, MISSED, R3),
            ]);
        }
        // `x & !(x + 1)` keeps the bits below the lowest clear one.
        self.code.extend([
            alu(Alu::Or, MISSED, LOW_MASK),
            mov(R3, MISSED),
            alu(Alu::Add, R3, 1),
            alu(Alu::Xor, R3, -1),
            alu(Alu::And, MISSED, R3),
        ]);
        self.save_carry(carry);
    }

    fn save_carry(&mut self, carry: i16) {
        self.code.extend([
            mov(R4, MISSED),
            alu(Alu::Shr, R4, 56),
            store(Width::U8, R10, carry, R4),
        ]);
    }
}

//! What the IR means, in plain Rust.

use kflame_filter::ir::{
    BinaryOp, CHUNK_BYTES, Cond, GlobPart, Int, MARK_CUT, MARK_UNREADABLE, MAX_GLOB_TEXT, Options,
    Output, Pattern, Source, Test, Text,
};

use crate::machine::{CONTEXT, Machine, Verdict};

/// Where the evaluator keeps the task's name, so that it is a string like any other.
const COMM: u64 = 0xffff_f000_0000_0000;

pub fn filter(machine: &Machine, options: &Options, condition: &Cond) -> Verdict {
    let mut evaluator = Evaluator::new(machine, options);
    Verdict {
        matched: evaluator.condition(condition),
        failed_reads: evaluator.failed_reads,
    }
}

pub fn values(
    machine: &Machine,
    options: &Options,
    outputs: &[Output],
    bytes: usize,
) -> (Vec<u8>, u64) {
    let mut evaluator = Evaluator::new(machine, options);
    let mut buffer = vec![0; bytes];
    for output in outputs {
        let result = evaluator.source(&output.source);
        let (value, mark) = evaluator
            .count(result)
            .unwrap_or((Vec::new(), MARK_UNREADABLE));
        buffer[output.offset..][..value.len()].copy_from_slice(&value);
        buffer[output.mark] = mark;
    }
    (buffer, evaluator.failed_reads)
}

/// `None` is a failed read that is not yet counted.
struct Evaluator {
    machine: Machine,
    ids: (u32, u32),
    failed_reads: u64,
}

impl Evaluator {
    fn new(machine: &Machine, options: &Options) -> Evaluator {
        let ids = match options.pid_namespace {
            Some(_) => machine.namespace_ids.unwrap_or_default(),
            None => (machine.pid, machine.tid),
        };
        let mut copy = machine.clone();
        copy.write(COMM, &[&machine.comm[..], &[0]].concat());
        Evaluator {
            machine: copy,
            ids,
            failed_reads: 0,
        }
    }

    fn count<T>(&mut self, result: Option<T>) -> Option<T> {
        self.failed_reads += u64::from(result.is_none());
        result
    }

    fn condition(&mut self, condition: &Cond) -> bool {
        let result = match condition {
            Cond::Const(value) => Some(*value),
            Cond::Not(inner) => Some(!self.condition(inner)),
            Cond::And(left, right) => Some(self.condition(left) && self.condition(right)),
            Cond::Or(left, right) => Some(self.condition(left) || self.condition(right)),
            Cond::Compare(op, left, right) => self
                .integer(left)
                .and_then(|left| Some(compare(*op, left, self.integer(right)?))),
            Cond::Match {
                text,
                pattern,
                negated,
            } => self.matches(text, pattern).map(|same| same != *negated),
        };
        self.count(result).unwrap_or(false)
    }

    fn integer(&mut self, value: &Int) -> Option<u64> {
        Some(match value {
            Int::Const(value) => *value,
            Int::Context { offset, width } => self
                .machine
                .integer(CONTEXT + u64::from(*offset), width.bytes())?,
            Int::ContextAddress => CONTEXT,
            Int::Load { address, width } => {
                let address = self.integer(address)?;
                self.machine.integer(address, width.bytes())?
            }
            Int::Member {
                base,
                offset,
                width,
            } => {
                let address = self.integer(base)?.wrapping_add((*offset).into());
                self.machine.integer(address, width.bytes())?
            }
            Int::Extract {
                value,
                shift,
                bits,
                signed,
            } => {
                let field = i128::from(self.integer(value)? >> shift) % (1 << bits);
                let is_negative = *signed && field >= 1 << (bits - 1);
                (field - if is_negative { 1 << bits } else { 0 }) as u64
            }
            Int::Swap { value, width } => self.integer(value)?.swap_bytes() >> (64 - width.bits()),
            Int::Negate(value) => self.integer(value)?.wrapping_neg(),
            Int::Complement(value) => !self.integer(value)?,
            Int::Binary(op, left, right) => {
                arithmetic(*op, self.integer(left)?, self.integer(right)?)
            }
            Int::Bool(condition) => self.condition(condition).into(),
            Int::Select {
                condition,
                then,
                otherwise,
            } => {
                let chosen = if self.condition(condition) {
                    then
                } else {
                    otherwise
                };
                self.integer(chosen)?
            }
            Int::Pid => self.ids.0.into(),
            Int::Tid => self.ids.1.into(),
            Int::Cpu => self.machine.cpu.into(),
            Int::Task => self.machine.task,
            Int::PerCpu {
                variable,
                offset,
                width,
            } => {
                let address = Machine::per_cpu_address(*variable) + u64::from(*offset);
                self.machine.integer(address, width.bytes())?
            }
        })
    }

    fn start(&mut self, text: &Text) -> Option<u64> {
        match text {
            Text::Memory { address, .. } => self.integer(address),
            Text::Context { offset, .. } => Some(CONTEXT + u64::from(*offset)),
            Text::Comm => Some(COMM),
        }
    }

    /// At most `length` bytes of the string, without its NUL.
    fn head(&self, start: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = self.machine.string(start, length)?;
        bytes.pop_if(|byte| *byte == 0);
        Some(bytes)
    }

    fn matches(&mut self, text: &Text, pattern: &Pattern) -> Option<bool> {
        let (start, limit) = (self.start(text)?, text.limit());
        let (literal, needed) = match pattern {
            Pattern::Equal(literal) => (literal, literal.len() + 1),
            Pattern::Prefix(literal) => (literal, literal.len()),
            Pattern::Glob(parts) => {
                let string = self.head(start, limit.min(MAX_GLOB_TEXT))?;
                let is_whole = string.len() < MAX_GLOB_TEXT || limit == MAX_GLOB_TEXT;
                return is_whole.then(|| glob(parts, &string));
            }
        };
        if needed == 0 || literal.len() > limit || literal.contains(&0) {
            self.head(start, limit.min(1))?;
            return Some(needed == 0);
        }
        let needed = needed.min(limit);
        for end in (CHUNK_BYTES..needed).step_by(CHUNK_BYTES) {
            if self.head(start, end)? != literal[..end] {
                return Some(false);
            }
        }
        Some(self.head(start, needed)? == *literal)
    }

    fn source(&mut self, source: &Source) -> Option<(Vec<u8>, u8)> {
        Some(match source {
            Source::Int(value) => (self.integer(value)?.to_le_bytes().to_vec(), 0),
            Source::Bytes { address, length } => {
                let address = self.integer(address)?;
                (self.machine.bytes(address, *length)?, 0)
            }
            Source::Text { text, capacity } => {
                let (start, limit) = (self.start(text)?, text.limit());
                self.head(start, limit.min(1))?;
                let kept = self.head(start, limit.min(*capacity))?;
                let is_whole = self.head(start, limit.min(capacity + 1)).as_ref() == Some(&kept);
                (kept, if is_whole { 0 } else { MARK_CUT })
            }
        })
    }
}

fn arithmetic(op: BinaryOp, left: u64, right: u64) -> u64 {
    let (signed_left, signed_right) = (i128::from(left as i64), i128::from(right as i64));
    match op {
        BinaryOp::Add => left.wrapping_add(right),
        BinaryOp::Sub => left.wrapping_sub(right),
        BinaryOp::Mul => left.wrapping_mul(right),
        BinaryOp::Div => left.checked_div(right).unwrap_or(0),
        BinaryOp::Rem => left.checked_rem(right).unwrap_or(left),
        BinaryOp::SignedDiv => signed_left.checked_div(signed_right).unwrap_or(0) as u64,
        BinaryOp::SignedRem => signed_left.checked_rem(signed_right).unwrap_or(signed_left) as u64,
        BinaryOp::And => left & right,
        BinaryOp::Or => left | right,
        BinaryOp::Xor => left ^ right,
        BinaryOp::Shl => left << (right % 64),
        BinaryOp::Shr => left >> (right % 64),
        BinaryOp::SignedShr => (signed_left >> (right % 64)) as u64,
    }
}

fn compare(op: Test, left: u64, right: u64) -> bool {
    let (unsigned, signed) = (left.cmp(&right), (left as i64).cmp(&(right as i64)));
    match op {
        Test::Eq => unsigned.is_eq(),
        Test::Ne => unsigned.is_ne(),
        Test::Lt => unsigned.is_lt(),
        Test::Le => unsigned.is_le(),
        Test::Gt => unsigned.is_gt(),
        Test::Ge => unsigned.is_ge(),
        Test::SignedLt => signed.is_lt(),
        Test::SignedLe => signed.is_le(),
        Test::SignedGt => signed.is_gt(),
        Test::SignedGe => signed.is_ge(),
    }
}

/// The usual two-pointer match, which goes back to the last star.
fn glob(parts: &[GlobPart], string: &[u8]) -> bool {
    let (mut part, mut position, mut last_star) = (0, 0, None);
    while let Some(&byte) = string.get(position) {
        let is_match = match parts.get(part) {
            Some(GlobPart::Star) => {
                part += 1;
                last_star = Some((part, position));
                continue;
            }
            Some(GlobPart::Any) => true,
            Some(GlobPart::Byte(wanted)) => byte == *wanted,
            Some(GlobPart::Class { ranges, negated }) => {
                ranges
                    .iter()
                    .any(|&(first, last)| (first..=last).contains(&byte))
                    != *negated
            }
            None => false,
        };
        match &mut last_star {
            _ if is_match => (part, position) = (part + 1, position + 1),
            Some(star) => {
                star.1 += 1;
                (part, position) = *star;
            }
            None => return false,
        }
    }
    parts[part..].iter().all(|part| *part == GlobPart::Star)
}

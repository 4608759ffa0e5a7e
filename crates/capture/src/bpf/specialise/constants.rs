//! Follows constants through a function's registers, and puts them into its instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use libbpf_rs::libbpf_sys as sys;

use super::Settings;
use super::op::{Flow, Op, insn};

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Unknown,
    Number(u64),
    /// An index among the settings, and an offset
    Setting(u32, i32),
}

type State = [Value; 16];

/// Returns the places in `function` that can be reached, in order.
pub(super) fn fold(ops: &mut [Op], function: Range<usize>, settings: &[Settings]) -> Vec<usize> {
    let mut starts_block = vec![false; ops.len()];
    for op in &ops[function.clone()] {
        if let Flow::Jumps(to) | Flow::Branches(to) = op.flow {
            starts_block[to] = true;
        }
    }
    // The instructions from a place to the next that is jumped to, each with the state after it.
    let run =
        |ops: &[Op], start: usize, mut state: State, visit: &mut dyn FnMut(usize, Op, &State)| {
            let mut at = start;
            while function.contains(&at) && (at == start || !starts_block[at]) {
                let op = execute(ops[at], &mut state, settings);
                visit(at, op, &state);
                match op.flow {
                    Flow::Exits => break,
                    Flow::Jumps(to) if to != op.next => break,
                    _ => at = op.next,
                }
            }
        };

    let mut entries = BTreeMap::from([(function.start, [Value::Unknown; 16])]);
    let mut waiting = BTreeSet::from([function.start]);
    while let Some(start) = waiting.pop_first() {
        run(ops, start, entries[&start], &mut |_, op, state| {
            for to in op
                .successors()
                .filter(|&to| starts_block.get(to) == Some(&true))
            {
                let known = entries.get(&to);
                let merged = known.map_or(*state, |known| merge(known, state));
                if entries.insert(to, merged) != Some(merged) {
                    waiting.insert(to);
                }
            }
        });
    }
    let mut folded = Vec::new();
    for (&start, &state) in &entries {
        run(ops, start, state, &mut |at, op, _| folded.push((at, op)));
    }
    folded.iter().for_each(|&(at, op)| ops[at] = op);
    folded.into_iter().map(|(at, _)| at).collect()
}

fn merge(one: &State, other: &State) -> State {
    std::array::from_fn(|it| {
        if one[it] == other[it] {
            one[it]
        } else {
            Value::Unknown
        }
    })
}

/// Brings the state past the instruction, and returns the simplest that does the same there.
fn execute(mut op: Op, state: &mut State, settings: &[Settings]) -> Op {
    let is_narrow = matches!(op.class(), sys::BPF_ALU | sys::BPF_JMP32);
    let left = state[op.destination()];
    let right = match op.has_source_register() {
        true => state[op.source()],
        false => Value::Number(i64::from(op.insn.immediate) as u64),
    };
    let result = match op.class() {
        sys::BPF_LD => wide_value(&op, settings),
        sys::BPF_LDX if op.mode() == sys::BPF_MEM => load(&op, state[op.source()], settings),
        // An offset makes arithmetic signed.
        _ if op.is_arithmetic() && op.insn.offset == 0 => {
            calculate(op.operation(), is_narrow, left, right)
        }
        _ => None,
    };
    let (_, written) = op.registers();
    for register in (0..state.len()).filter(|it| written >> it & 1 != 0) {
        state[register] = result.unwrap_or(Value::Unknown);
    }

    if let Some(Value::Number(number)) = result {
        return set(op, number);
    }
    let Value::Number(right) = right else {
        return op;
    };
    if let (Flow::Branches(to), Value::Number(left)) = (op.flow, left)
        && let Some(is_taken) = compare(op.operation(), is_narrow, left, right)
    {
        op.flow = Flow::Jumps(if is_taken { to } else { op.next });
        op.insn = insn(sys::BPF_JMP | sys::BPF_JA, 0, 0);
        return op;
    }
    let takes_any_immediate = match op.operation() {
        _ if matches!(op.flow, Flow::Branches(_)) => true,
        sys::BPF_ADD | sys::BPF_MUL | sys::BPF_AND | sys::BPF_OR | sys::BPF_XOR => {
            op.is_arithmetic()
        }
        _ => false,
    };
    if takes_any_immediate && (is_narrow || i32::try_from(right as i64).is_ok()) {
        op.insn.code &= !(sys::BPF_X as u8);
        (op.insn.registers, op.insn.immediate) = (op.destination() as u8, right as i32);
    }
    op
}

fn set(op: Op, number: u64) -> Op {
    let code = match number {
        _ if i32::try_from(number as i64).is_ok() => sys::BPF_ALU64 | sys::BPF_MOV,
        _ if u32::try_from(number).is_ok() => sys::BPF_ALU | sys::BPF_MOV,
        _ => sys::BPF_LD | sys::BPF_IMM | sys::BPF_DW,
    };
    Op {
        insn: insn(code, op.destination(), number as i32),
        high_half: (number >> 32) as i32,
        ..op
    }
}

fn wide_value(op: &Op, settings: &[Settings]) -> Option<Value> {
    match op.source() as u32 {
        0 => Some(Value::Number(
            (op.high_half as u64) << 32 | u64::from(op.insn.immediate as u32),
        )),
        sys::BPF_PSEUDO_MAP_VALUE => {
            let index = settings.iter().position(|it| it.map == op.insn.immediate)?;
            Some(Value::Setting(index as u32, op.high_half))
        }
        _ => None,
    }
}

fn load(op: &Op, address: Value, settings: &[Settings]) -> Option<Value> {
    let Value::Setting(index, offset) = address else {
        return None;
    };
    let size = op.access_bytes();
    let start = usize::try_from(offset.checked_add(op.insn.offset.into())?).ok()?;
    let mut word = [0; 8];
    word[..size].copy_from_slice(settings[index as usize].bytes.get(start..start + size)?);
    Some(Value::Number(u64::from_le_bytes(word)))
}

fn calculate(operation: u32, is_narrow: bool, left: Value, right: Value) -> Option<Value> {
    let (mask, bits) = if is_narrow {
        (u64::from(u32::MAX), 32)
    } else {
        (u64::MAX, 64)
    };
    let (left, right) = match (operation, left, right) {
        (sys::BPF_MOV, _, Value::Setting(..)) if !is_narrow => return Some(right),
        (sys::BPF_MOV, _, Value::Number(right)) => (0, right & mask),
        (_, Value::Number(left), Value::Number(right)) => (left & mask, right & mask),
        _ => return None,
    };
    let result = match operation {
        sys::BPF_MOV => right,
        sys::BPF_ADD => left.wrapping_add(right),
        sys::BPF_SUB => left.wrapping_sub(right),
        sys::BPF_MUL => left.wrapping_mul(right),
        sys::BPF_AND => left & right,
        sys::BPF_OR => left | right,
        sys::BPF_XOR => left ^ right,
        sys::BPF_LSH if right < bits => left << right,
        sys::BPF_RSH if right < bits => left >> right,
        _ => return None,
    };
    Some(Value::Number(result & mask))
}

fn compare(operation: u32, is_narrow: bool, left: u64, right: u64) -> Option<bool> {
    // That keeps both the signed and the unsigned order.
    let widen = |it: u64| {
        if is_narrow {
            i64::from(it as i32) as u64
        } else {
            it
        }
    };
    let (left, right) = (widen(left), widen(right));
    let (unsigned, signed) = (left.cmp(&right), (left as i64).cmp(&(right as i64)));
    Some(match operation {
        sys::BPF_JEQ => unsigned.is_eq(),
        sys::BPF_JNE => unsigned.is_ne(),
        sys::BPF_JGT => unsigned.is_gt(),
        sys::BPF_JGE => unsigned.is_ge(),
        sys::BPF_JLT => unsigned.is_lt(),
        sys::BPF_JLE => unsigned.is_le(),
        sys::BPF_JSGT => signed.is_gt(),
        sys::BPF_JSGE => signed.is_ge(),
        sys::BPF_JSLT => signed.is_lt(),
        sys::BPF_JSLE => signed.is_le(),
        _ => return None,
    })
}

//! Packs the values that a function has spilled into the fewest slots of its stack. A whole chain
//! of calls has only 512 bytes, and LLVM has set slots aside for code that is now gone.

use libbpf_rs::libbpf_sys as sys;

use super::liveness::{self, Live};
use super::op::Op;

const FRAME_POINTER: usize = 10;
const SLOT_BYTES: i16 = 8;
const SLOTS: usize = Live::BITS as usize;

/// `reached` is the places of one function, in order.
pub(super) fn pack(ops: &mut [Op], reached: &[usize], kept: &[bool]) {
    let needed: Vec<usize> = reached.iter().copied().filter(|&at| kept[at]).collect();
    let Some(deepest_object) = deepest_object(ops, &needed) else {
        return;
    };
    // Counted from the first that lies below all objects.
    let slot_of = |op: &Op| {
        let slot = deepest_object - 1 - op.insn.offset.div_euclid(SLOT_BYTES);
        let slot = usize::try_from(slot).ok().filter(|&it| it < SLOTS);
        slot.filter(|_| base_of(op) == Some(FRAME_POINTER))
    };
    let accesses = needed
        .iter()
        .filter_map(|&at| Some((at, slot_of(&ops[at])?)));
    let accesses: Vec<(usize, usize)> = accesses.collect();
    // A store ends a value only if it covers all that is ever read from its slot.
    let mut bytes_used = [0; SLOTS];
    accesses
        .iter()
        .for_each(|&(at, slot)| bytes_used[slot] |= bytes_of(&ops[at]));
    let before = |at: usize, live: Live| match slot_of(&ops[at]).filter(|_| kept[at]) {
        Some(slot) if is_plain_store(&ops[at]) && bytes_of(&ops[at]) == bytes_used[slot] => {
            live & !(1 << slot)
        }
        Some(slot) => live | 1 << slot,
        None => live,
    };
    let mut rivals: [Live; SLOTS] = [0; SLOTS];
    for (&at, live) in reached
        .iter()
        .zip(liveness::after_each(ops, reached, before))
    {
        if let Some(slot) = slot_of(&ops[at]).filter(|_| kept[at]) {
            rivals[slot] |= live;
        }
    }

    let mut moved = [0; SLOTS];
    for slot in (0..SLOTS).filter(|&it| bytes_used[it] != 0) {
        let is_rival = |&other: &usize| (rivals[slot] >> other | rivals[other] >> slot) & 1 != 0;
        let taken = (0..slot)
            .filter(is_rival)
            .fold(0, |all: Live, it| all | 1 << moved[it]);
        moved[slot] = taken.trailing_ones() as usize;
    }
    for (at, slot) in accesses {
        ops[at].insn.offset += (slot - moved[slot]) as i16 * SLOT_BYTES;
    }
}

fn is_plain_store(op: &Op) -> bool {
    op.class() != sys::BPF_LDX && op.mode() == sys::BPF_MEM
}

/// A bit for each byte of its slot that an access covers.
fn bytes_of(op: &Op) -> u16 {
    ((1 << op.access_bytes()) - 1) << op.insn.offset.rem_euclid(SLOT_BYTES)
}

/// The register that a load or a store goes by.
fn base_of(op: &Op) -> Option<usize> {
    match op.class() {
        sys::BPF_LDX => Some(op.source()),
        sys::BPF_ST | sys::BPF_STX => Some(op.destination()),
        _ => None,
    }
}

/// The lowest slot whose address is taken. An object reaches up from there, by an unknown length.
/// `None` if the frame pointer is used in any other way than `rN = r10; rN += -OFFSET`.
fn deepest_object(ops: &[Op], needed: &[usize]) -> Option<i16> {
    let mut deepest = 0;
    for (index, op) in needed.iter().map(|&at| &ops[at]).enumerate() {
        let reads_as_value = op.registers().0 >> FRAME_POINTER & 1 != 0
            && (base_of(op) != Some(FRAME_POINTER) || op.source() == op.destination());
        if !reads_as_value {
            continue;
        }
        let next = &ops[*needed.get(index + 1)?];
        let is_address = u32::from(op.insn.code) == sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_X
            && u32::from(next.insn.code) == sys::BPF_ALU64 | sys::BPF_ADD | sys::BPF_K
            && next.destination() == op.destination();
        let offset = i16::try_from(next.insn.immediate)
            .ok()
            .filter(|_| is_address)?;
        deepest = deepest.min(offset.div_euclid(SLOT_BYTES));
    }
    Some(deepest)
}

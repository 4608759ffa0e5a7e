//! Random programs must give the same result in rbpf before and after.

use kflame_filter::insn::{
    self, Alu, Insn, R0, R1, R2, R3, R4, R5, R6, R10, Reg, Test, load, store,
};
use kflame_filter::ir::Width;
use libbpf_rs::libbpf_sys as sys;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Program, Settings, specialise};

const MAP: i32 = 9;
const REGISTERS: [Reg; 4] = [R0, R2, R3, R4];
const OPERATIONS: [Alu; 9] = [
    Alu::Add,
    Alu::Sub,
    Alu::Mul,
    Alu::Or,
    Alu::And,
    Alu::Xor,
    Alu::Mov,
    Alu::Shl,
    Alu::Shr,
];
const SIGNED_TESTS: [Test; 4] = [
    Test::SignedGt,
    Test::SignedGe,
    Test::SignedLt,
    Test::SignedLe,
];
const TESTS: [Test; 6] = [Test::Eq, Test::Ne, Test::Gt, Test::Ge, Test::Lt, Test::Le];
/// The settings come first in rbpf's memory, and then as many bytes of input.
const BYTES: usize = 16;

fn address_of_settings() -> [Insn; 2] {
    let [low, high] = insn::mov_wide(R6, MAP as u64);
    let registers = low.registers | (sys::BPF_PSEUDO_MAP_VALUE as u8) << 4;
    [Insn { registers, ..low }, high]
}

/// A jump's offset counts pieces.
fn piece() -> impl Strategy<Value = Vec<Insn>> {
    let register = || select(&REGISTERS[..]);
    let number = prop_oneof![
        -2..3i64,
        any::<i32>().prop_map(i64::from),
        any::<u32>().prop_map(i64::from),
        any::<i64>()
    ];
    let size = select(&Width::ALL[..]);
    let in_class = |mut it: Insn, class: u32| {
        it.code = it.code & !7 | class as u8;
        vec![it]
    };
    let arithmetic = (
        select(&OPERATIONS[..]),
        register(),
        register(),
        select(&[sys::BPF_ALU, sys::BPF_ALU64][..]),
    );
    let tests = select([&TESTS[..], &SIGNED_TESTS].concat());
    let jump = (
        tests,
        register(),
        register(),
        0..6i16,
        select(&[sys::BPF_JMP, sys::BPF_JMP32][..]),
    );
    prop_oneof![
        (register(), number).prop_map(|(to, it)| insn::mov_wide(to, it as u64).to_vec()),
        (register(), size, 0..2i16, any::<bool>()).prop_map(|(to, size, word, is_input)| {
            match is_input {
                true => vec![load(size, to, R1, BYTES as i16 + 8 * word)],
                false => [&address_of_settings()[..], &[load(size, to, R6, 8 * word)]].concat(),
            }
        }),
        (register(), 1..12i16, any::<bool>(), 0..3i16).prop_map(|(it, slot, is_load, part)| {
            let size = if part == 2 { Width::U64 } else { Width::U32 };
            let offset = -8 * slot + part % 2 * 4;
            match is_load {
                true => vec![load(size, it, R10, offset)],
                false => vec![store(size, R10, offset, it)],
            }
        }),
        (register(), 1..6i16).prop_map(|(to, slot)| {
            let address = [
                insn::mov(R6, R10),
                insn::alu(Alu::Add, R6, -8 * i32::from(slot + 1)),
            ];
            [&address[..], &[load(Width::U64, to, R6, 8)]].concat()
        }),
        arithmetic.prop_map(move |(op, to, from, class)| in_class(insn::alu(op, to, from), class)),
        jump.prop_map(move |(test, left, right, by, class)| in_class(
            insn::jump_if(test, left, right, by),
            class
        )),
    ]
}

fn assemble(mut pieces: Vec<Vec<Insn>>) -> Vec<Insn> {
    for at in 0..pieces.len() {
        if matches!(
            u32::from(pieces[at][0].code) & 7,
            sys::BPF_JMP | sys::BPF_JMP32
        ) {
            let skipped = pieces[at + 1..].iter().take(pieces[at][0].offset as usize);
            pieces[at][0].offset = skipped.map(Vec::len).sum::<usize>() as i16;
        }
    }
    let start = REGISTERS.map(|it| insn::mov(it, 1));
    let end = [insn::alu(Alu::Xor, R0, R2), insn::exit()];
    // The verifier lets no slot be read before it is written.
    let slots: Vec<_> = (1..12)
        .map(|slot| store(Width::U64, R10, -8 * slot, R0))
        .collect();
    [&start[..], &slots, &pieces.concat(), &end].concat()
}

fn run(code: &[Insn], mut memory: [u8; 2 * BYTES]) -> u64 {
    let mut code = code.to_vec();
    for at in 0..code.len() {
        if code[at] == address_of_settings()[0] {
            code[at..at + 2].copy_from_slice(&[insn::mov(R6, R1); 2]);
        }
    }
    // rbpf does not extend the sign of an immediate that it compares with, so each goes through r5.
    let in_two_slots = |&it: &Insn| match u32::from(it.code) {
        0 => [it, insn::mov(R5, 0)],
        code if matches!(code & 7, sys::BPF_JMP | sys::BPF_JMP32) && it != insn::exit() => {
            let mut jump = Insn {
                offset: 2 * it.offset,
                ..it
            };
            if code & sys::BPF_X == 0 && code & 0xf0 != sys::BPF_JA {
                (jump.code, jump.immediate) = (it.code | sys::BPF_X as u8, 0);
                jump.registers |= 5 << 4;
            }
            [insn::mov(R5, it.immediate), jump]
        }
        _ => [insn::mov(R5, 0), it],
    };
    let bytes: Vec<u8> = code
        .iter()
        .flat_map(in_two_slots)
        .flat_map(Insn::to_bytes)
        .collect();
    let vm = rbpf::EbpfVmRaw::new(Some(&bytes)).unwrap();
    vm.execute_program(&mut memory).unwrap()
}

fn specialised(code: &[Insn], bytes: &[u8]) -> Vec<Insn> {
    let program = Program {
        code: code.to_vec(),
        functions: Vec::new(),
    };
    let bytes = bytes.to_vec();
    specialise(program, &[Settings { map: MAP, bytes }]).code
}

proptest! {
    #[test]
    fn the_result_stays_the_same(pieces in prop::collection::vec(piece(), 0..40), memory: [u8; 2 * BYTES]) {
        let code = assemble(pieces);
        prop_assert_eq!(run(&specialised(&code, &memory[..BYTES]), memory), run(&code, memory));
    }
}

#[test]
fn a_setting_that_is_off_leaves_nothing() {
    let test = [
        load(Width::U32, R2, R6, 4),
        insn::mov(R0, 7),
        insn::jump_if(Test::Eq, R2, 0, 1),
    ];
    let code = [
        &address_of_settings()[..],
        &test,
        &[load(Width::U32, R0, R1, 0), insn::exit()],
    ]
    .concat();
    assert_eq!(
        specialised(&code, &[0; 8]),
        [insn::mov(R0, 7), insn::exit()]
    );
    assert_eq!(specialised(&code, &[1; 8]), code[code.len() - 2..]);
}

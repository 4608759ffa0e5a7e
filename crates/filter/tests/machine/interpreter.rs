//! Runs code in rbpf, after replacing the instructions that only a kernel can run.

use kflame_filter::emit::STACK_BYTES;
use kflame_filter::insn::{
    Alu, Insn, R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10, Reg, alu, exit, load, mov, mov_wide,
    store,
};
use kflame_filter::ir::Width;
use rbpf::ebpf;

use super::helpers::{self, STATE, State};
use super::{CONTEXT, Machine};

const REGISTERS: [Reg; 11] = [R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10];
const GARBAGE: i32 = 0x0bad_0bad;

pub struct Outcome {
    pub result: u64,
    pub helper_reads: usize,
}

pub fn run(machine: &Machine, code: &[Insn], buffer: &mut [u8]) -> Outcome {
    let mut program = vec![mov(R6, R1), mov(R1, R10), call(helpers::BEGIN), mov(R2, R6)];
    program.extend(mov_wide(R1, CONTEXT));
    program.extend([R0, R3, R4, R5, R6, R7, R8, R9].map(|register| mov(register, GARBAGE)));
    program.extend(translate(code));
    program.push(exit());
    let program: Vec<u8> = program.iter().flat_map(|insn| insn.to_bytes()).collect();

    let start = buffer.as_mut_ptr() as u64;
    let writable = Vec::from_iter(Some(start..start + buffer.len() as u64));
    STATE.set(State {
        machine: machine.clone(),
        writable,
        helper_reads: 0,
    });
    let mut vm = rbpf::EbpfVmRaw::new(Some(&program)).expect("rbpf accepts the code");
    for (number, helper) in helpers::ALL {
        vm.register_helper(number, helper)
            .expect("rbpf takes the helper");
    }
    Outcome {
        result: vm.execute_program(buffer).expect("the code runs"),
        helper_reads: STATE.take().helper_reads,
    }
}

fn translate(code: &[Insn]) -> Vec<Insn> {
    let mut chunks: Vec<Vec<Insn>> = code.iter().map(|insn| replace(*insn)).collect();
    let mut starts = vec![0];
    for chunk in &chunks {
        starts.push(starts[starts.len() - 1] + chunk.len());
    }
    for (index, insn) in code.iter().enumerate() {
        assert_ne!(insn.code, ebpf::EXIT);
        if insn.code & ebpf::BPF_CLS_MASK == ebpf::BPF_JMP && insn.code != ebpf::CALL {
            let skipped = usize::try_from(insn.offset).expect("jumps go forward");
            let distance = starts[index + 1 + skipped] - starts[index + 1];
            chunks[index][0].offset = distance.try_into().expect("the code is short enough");
        }
    }
    chunks.concat()
}

fn replace(insn: Insn) -> Vec<Insn> {
    let [dst, src] =
        [insn.registers & 15, insn.registers >> 4].map(|number| REGISTERS[usize::from(number)]);
    if dst == R10 || src == R10 {
        assert!(insn.offset >= -(STACK_BYTES as i16), "too much stack");
    }
    match insn.code {
        ebpf::CALL => {
            let number = if src == R0 {
                insn.immediate as u32
            } else {
                helpers::CAST
            };
            let clobber = [R1, R2, R3, R4, R5].map(|register| mov(register, GARBAGE));
            [&[call(number)], &clobber[..]].concat()
        }
        // A variable's address becomes its id.
        ebpf::LD_DW_IMM => vec![Insn::new(insn.code, dst, R0, 0, insn.immediate)],
        // A debug build of rbpf panics when it negates the lowest number.
        ebpf::NEG64 => vec![alu(Alu::Mul, dst, -1)],
        ebpf::LD_B_REG if src != R10 => load_by_helper(1, dst, src, insn.offset),
        ebpf::LD_H_REG if src != R10 => load_by_helper(2, dst, src, insn.offset),
        ebpf::LD_W_REG if src != R10 => load_by_helper(4, dst, src, insn.offset),
        ebpf::LD_DW_REG if src != R10 => load_by_helper(8, dst, src, insn.offset),
        _ => vec![insn],
    }
}

/// The made-up addresses are not this process's, so rbpf cannot load from them itself.
fn load_by_helper(size: i32, dst: Reg, base: Reg, offset: i16) -> Vec<Insn> {
    let saved = || REGISTERS[..6].iter().zip((-504..).step_by(8));
    let helper = if base == R6 {
        helpers::LOAD_CONTEXT
    } else {
        helpers::LOAD
    };
    let mut code: Vec<Insn> = saved()
        .map(|(register, slot)| store(Width::U64, R10, slot, *register))
        .collect();
    code.extend([
        mov(R1, base),
        alu(Alu::Add, R1, i32::from(offset)),
        mov(R2, size),
        call(helper),
        store(Width::U64, R10, -512, R0),
    ]);
    code.extend(saved().map(|(register, slot)| load(Width::U64, *register, R10, slot)));
    code.push(load(Width::U64, dst, R10, -512));
    code
}

fn call(number: u32) -> Insn {
    Insn::new(ebpf::CALL, R0, R0, 0, number as i32)
}

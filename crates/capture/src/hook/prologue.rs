//! The instructions in front of a template, which give it its arguments.

use libbpf_rs::libbpf_sys::{
    BPF_ALU64, BPF_CALL, BPF_FUNC_get_attach_cookie, BPF_JMP, BPF_K, BPF_MOV, BPF_X, bpf_insn,
};

/// Where a program gets the number of the hook that it runs for.
#[derive(Clone, Copy)]
pub(super) enum HookNumber {
    Constant(u32),
    /// One program serves many hooks, each attached with its number as the cookie.
    Cookie,
}

pub(super) fn prologue(number: HookNumber) -> Vec<bpf_insn> {
    let copy = |to, from| instruction(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0);
    match number {
        HookNumber::Constant(hook) => vec![instruction(BPF_ALU64 | BPF_MOV | BPF_K, 2, 0, hook)],
        HookNumber::Cookie => vec![
            copy(6, 1),
            instruction(BPF_JMP | BPF_CALL, 0, 0, BPF_FUNC_get_attach_cookie),
            copy(2, 0),
            copy(1, 6),
        ],
    }
}

fn instruction(code: u32, destination: u8, source: u8, immediate: u32) -> bpf_insn {
    bpf_insn {
        code: code as u8,
        _bitfield_1: bpf_insn::new_bitfield_1(destination, source),
        imm: immediate as i32,
        ..Default::default()
    }
}

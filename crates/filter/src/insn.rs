//! BPF instructions. Only those that Linux 6.1 has are here.

use crate::ir::Width;

/// The kernel's `struct bpf_insn`, on a little-endian machine.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Insn {
    pub code: u8,
    /// The destination in the low four bits, and the source in the high four.
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

impl Insn {
    pub const fn new(code: u8, dst: Reg, src: Reg, offset: i16, immediate: i32) -> Insn {
        Insn {
            code,
            registers: dst.0 | src.0 << 4,
            offset,
            immediate,
        }
    }

    pub fn to_bytes(self) -> [u8; 8] {
        let [a, b] = self.offset.to_le_bytes();
        let [c, d, e, f] = self.immediate.to_le_bytes();
        [self.code, self.registers, a, b, c, d, e, f]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(u8);

pub const R0: Reg = Reg(0);
pub const R1: Reg = Reg(1);
pub const R2: Reg = Reg(2);
pub const R3: Reg = Reg(3);
pub const R4: Reg = Reg(4);
pub const R5: Reg = Reg(5);
pub const R6: Reg = Reg(6);
pub const R7: Reg = Reg(7);
pub const R8: Reg = Reg(8);
pub const R9: Reg = Reg(9);
pub const R10: Reg = Reg(10);

/// A register, or a constant that is extended with its sign. Both convert into this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(Reg),
    Imm(i32),
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Operand {
        Operand::Reg(register)
    }
}

impl From<i32> for Operand {
    fn from(immediate: i32) -> Operand {
        Operand::Imm(immediate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0x00,
    Sub = 0x10,
    Mul = 0x20,
    Div = 0x30,
    Or = 0x40,
    And = 0x50,
    Shl = 0x60,
    Shr = 0x70,
    Rem = 0x90,
    Xor = 0xa0,
    Mov = 0xb0,
    SignedShr = 0xc0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Eq = 0x10,
    Gt = 0x20,
    Ge = 0x30,
    Ne = 0x50,
    SignedGt = 0x60,
    SignedGe = 0x70,
    Lt = 0xa0,
    Le = 0xb0,
    SignedLt = 0xc0,
    SignedLe = 0xd0,
}

/// Helper functions, by their numbers in `linux/bpf.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    GetSmpProcessorId = 8,
    GetCurrentPidTgid = 14,
    GetCurrentComm = 16,
    GetCurrentTask = 35,
    ProbeReadUser = 112,
    ProbeReadKernel = 113,
    ProbeReadUserStr = 114,
    ProbeReadKernelStr = 115,
    GetNsCurrentPidTgid = 120,
    ThisCpuPtr = 154,
    GetAttachCookie = 174,
}

const LOAD_WIDE: u8 = 0x18;
const LOAD: u8 = 0x61;
const STORE_IMMEDIATE: u8 = 0x62;
const STORE: u8 = 0x63;
const ALU32: u8 = 0x04;
const JUMP: u8 = 0x05;
const ALU64: u8 = 0x07;
const FROM_REGISTER: u8 = 0x08;
const NEGATE: u8 = 0x80;
const TO_LITTLE_ENDIAN: u8 = 0xd0;
const TO_BIG_ENDIAN: u8 = 0xd8;
const CALL: u8 = 0x80;
const EXIT: u8 = 0x90;
const PSEUDO_KFUNC_CALL: Reg = Reg(2);
const PSEUDO_BTF_ID: Reg = Reg(3);

fn with_operand(code: u8, dst: Reg, operand: Operand, offset: i16) -> Insn {
    match operand {
        Operand::Reg(src) => Insn::new(code | FROM_REGISTER, dst, src, offset, 0),
        Operand::Imm(immediate) => Insn::new(code, dst, R0, offset, immediate),
    }
}

fn size_code(width: Width) -> u8 {
    match width {
        Width::U32 => 0x00,
        Width::U16 => 0x08,
        Width::U8 => 0x10,
        Width::U64 => 0x18,
    }
}

pub fn alu(op: Alu, dst: Reg, src: impl Into<Operand>) -> Insn {
    with_operand(ALU64 | op as u8, dst, src.into(), 0)
}

pub fn mov(dst: Reg, src: impl Into<Operand>) -> Insn {
    alu(Alu::Mov, dst, src)
}

/// Copies the low 32 bits, and clears the rest.
pub(crate) fn mov32(dst: Reg, src: impl Into<Operand>) -> Insn {
    with_operand(ALU32 | Alu::Mov as u8, dst, src.into(), 0)
}

pub fn mov_wide(dst: Reg, value: u64) -> [Insn; 2] {
    [
        Insn::new(LOAD_WIDE, dst, R0, 0, value as i32),
        Insn::new(0, R0, R0, 0, (value >> 32) as i32),
    ]
}

/// The address of a variable in vmlinux's BTF.
pub(crate) fn mov_variable(dst: Reg, btf_id: u32) -> [Insn; 2] {
    [
        Insn::new(LOAD_WIDE, dst, PSEUDO_BTF_ID, 0, btf_id as i32),
        Insn::new(0, R0, R0, 0, 0),
    ]
}

pub(crate) fn negate(dst: Reg) -> Insn {
    Insn::new(ALU64 | NEGATE, dst, R0, 0, 0)
}

/// Reverses the low 2, 4 or 8 bytes, and clears the rest.
pub fn swap(dst: Reg, width: Width) -> Insn {
    Insn::new(ALU32 | TO_BIG_ENDIAN, dst, R0, 0, width.bits().into())
}

/// Makes the verifier see an unknown number, even in a pointer. It costs no machine code.
pub fn forget(dst: Reg) -> Insn {
    Insn::new(ALU32 | TO_LITTLE_ENDIAN, dst, R0, 0, 64)
}

pub fn load(width: Width, dst: Reg, base: Reg, offset: i16) -> Insn {
    Insn::new(LOAD | size_code(width), dst, base, offset, 0)
}

pub fn store(width: Width, base: Reg, offset: i16, src: impl Into<Operand>) -> Insn {
    match src.into() {
        Operand::Reg(src) => Insn::new(STORE | size_code(width), base, src, offset, 0),
        Operand::Imm(value) => {
            Insn::new(STORE_IMMEDIATE | size_code(width), base, R0, offset, value)
        }
    }
}

/// Skips `offset` instructions.
pub fn jump(offset: i16) -> Insn {
    Insn::new(JUMP, R0, R0, offset, 0)
}

pub fn jump_if(test: Test, left: Reg, right: impl Into<Operand>, offset: i16) -> Insn {
    with_operand(JUMP | test as u8, left, right.into(), offset)
}

pub fn call(helper: Helper) -> Insn {
    Insn::new(JUMP | CALL, R0, R0, 0, helper as i32)
}

/// Calls a function in vmlinux's BTF.
pub fn call_kfunc(btf_id: u32) -> Insn {
    Insn::new(JUMP | CALL, R0, PSEUDO_KFUNC_CALL, 0, btf_id as i32)
}

pub fn exit() -> Insn {
    Insn::new(JUMP | EXIT, R0, R0, 0, 0)
}

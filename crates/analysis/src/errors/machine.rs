//! Runs one x86-64 instruction on a machine of which little is known: only enough to follow a
//! result through registers, stack slots and the tests on it.

use iced_x86::{
    ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

const CARRY: u16 = 1;
const PARITY: u16 = 1 << 2;
const ZERO: u16 = 1 << 6;
const SIGN: u16 = 1 << 7;
const OVERFLOW: u16 = 1 << 11;
const MOST_SLOTS: usize = 8;
pub(super) const RAX: usize = 0;
/// By their numbers: rdi, rsi, rdx, rcx, r8 and r9
pub(super) const ARGUMENTS: [usize; 6] = [7, 6, 2, 1, 8, 9];
/// In place of an instruction's address, it marks what comes of the result that is being followed.
pub(super) const RESULT: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Value {
    /// With the instruction that it is a constant of, or [`RESULT`].
    Known {
        bits: u64,
        from: u64,
    },
    /// What this register held at the start.
    Earlier(usize),
    /// The result of the call at this address.
    Later(u64),
    Unknown,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Machine {
    pub registers: [Value; 16],
    /// Memory, by a register and the distance from it
    slots: Vec<((usize, u64), Value)>,
    flags: Option<u16>,
}

/// Whether it is a conditional jump or move, whose way the flags decide.
pub(super) fn is_conditional(instruction: &Instruction) -> bool {
    instruction.is_jcc_short_or_near() || is_conditional_move(instruction)
}

fn is_conditional_move(instruction: &Instruction) -> bool {
    instruction.condition_code() != ConditionCode::None && instruction.op_count() == 2
}

pub(super) fn holds(instruction: &Instruction, flags: u16) -> bool {
    use ConditionCode as C;
    let has = |flag| flags & flag != 0;
    let is_less = has(SIGN) != has(OVERFLOW);
    match instruction.condition_code() {
        C::None => true,
        C::o => has(OVERFLOW),
        C::no => !has(OVERFLOW),
        C::b => has(CARRY),
        C::ae => !has(CARRY),
        C::e => has(ZERO),
        C::ne => !has(ZERO),
        C::be => has(CARRY | ZERO),
        C::a => !has(CARRY | ZERO),
        C::s => has(SIGN),
        C::ns => !has(SIGN),
        C::p => has(PARITY),
        C::np => !has(PARITY),
        C::l => is_less,
        C::ge => !is_less,
        C::le => is_less || has(ZERO),
        C::g => !is_less && !has(ZERO),
    }
}

fn number_of(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

fn slot_of(instruction: &Instruction) -> Option<(usize, u64)> {
    let base = number_of(instruction.memory_base())
        .filter(|_| instruction.memory_index() == Register::None)?;
    Some((base, instruction.memory_displacement64()))
}

fn mask_of(instruction: &Instruction, operand: u32) -> u64 {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    };
    u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}

impl Value {
    fn map(self, change: impl FnOnce(u64) -> u64) -> Self {
        match self {
            Self::Known { bits, from } => Self::Known {
                bits: change(bits),
                from,
            },
            other => other,
        }
    }
}

impl Machine {
    pub fn new() -> Self {
        Self {
            registers: std::array::from_fn(Value::Earlier),
            slots: Vec::new(),
            flags: None,
        }
    }

    /// Whether a conditional instruction's condition holds, if that is known.
    pub fn decides(&self, instruction: &Instruction) -> Option<bool> {
        match is_conditional(instruction) {
            true => self.flags.map(|flags| holds(instruction, flags)),
            false => Some(true),
        }
    }

    pub fn return_from_call(&mut self, result: Value) {
        for register in ARGUMENTS.into_iter().chain([10, 11]) {
            self.set(register, Value::Unknown);
        }
        self.set(RAX, result);
        self.flags = None;
    }

    /// For any instruction that goes on to the next. `holds` is the outcome of its condition.
    pub fn execute(&mut self, it: &Instruction, holds: bool) {
        use Mnemonic as M;
        let extended = |value: Value| value.map(|bits| bits as i32 as u64);
        match it.mnemonic() {
            _ if is_conditional_move(it) => self.write(it, self.read(it, holds.into())),
            M::Mov => self.write(it, self.read(it, 1)),
            M::Movsxd => self.write(it, extended(self.read(it, 1))),
            M::Cdqe => self.set(RAX, extended(self.registers[RAX])),
            M::Cmp | M::Test | M::Add | M::Sub | M::And | M::Or | M::Xor | M::Neg => {
                self.calculate(it)
            }
            _ => self.forget_effects(it),
        }
    }

    fn calculate(&mut self, it: &Instruction) {
        use Mnemonic as M;
        let (mask, own) = (mask_of(it, 0), |bits| Value::Known {
            bits,
            from: it.ip(),
        });
        let is_with_itself = it.op1_kind() == OpKind::Register
            && it.op0_kind() == OpKind::Register
            && it.op0_register() == it.op1_register();
        let (operands, is_constant) = match (it.mnemonic(), self.read(it, 0)) {
            (M::Neg, value) => ((own(0), value), false),
            (M::Xor | M::Sub, _) if is_with_itself => ((own(0), own(0)), true),
            (M::Or, _) if self.read(it, 1).map(|bits| bits & mask) == own(mask) => {
                ((own(0), own(mask)), true)
            }
            (_, value) => ((value, self.read(it, 1)), false),
        };
        let (
            Value::Known {
                bits: a,
                from: a_from,
            },
            Value::Known {
                bits: b,
                from: b_from,
            },
        ) = operands
        else {
            return self.forget_effects(it);
        };
        let (a, b, top) = (a & mask, b & mask, mask ^ (mask >> 1));
        let (bits, carries, overflows) = match it.mnemonic() {
            M::Add => {
                let sum = a.wrapping_add(b) & mask;
                (sum, sum < a, !(a ^ b) & (a ^ sum))
            }
            M::Cmp | M::Sub | M::Neg => {
                let difference = a.wrapping_sub(b) & mask;
                (difference, a < b, (a ^ b) & (a ^ difference))
            }
            M::Or => (a | b, false, 0),
            M::Xor => (a ^ b, false, 0),
            _ => (a & b, false, 0),
        };
        let flags = [
            (CARRY, carries),
            (ZERO, bits == 0),
            (SIGN, bits & top != 0),
            (OVERFLOW, overflows & top != 0),
        ];
        self.flags = Some(flags.iter().filter(|it| it.1).map(|it| it.0).sum());
        if matches!(it.mnemonic(), M::Cmp | M::Test) {
            return;
        }
        // Other sums are forgotten, or each round of a loop would be a state of its own.
        self.write(
            it,
            match is_constant {
                true => own(bits),
                false if [a_from, b_from].contains(&RESULT) => Value::Known { bits, from: RESULT },
                false => Value::Unknown,
            },
        );
    }

    fn forget_effects(&mut self, instruction: &Instruction) {
        let writes = |access| {
            !matches!(
                access,
                OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        if info.used_memory().iter().any(|it| writes(it.access())) {
            self.slots.retain(|it| Some(it.0) != slot_of(instruction));
        }
        let written = info
            .used_registers()
            .iter()
            .filter(|it| writes(it.access()));
        for register in written.filter_map(|it| number_of(it.register())) {
            self.set(register, Value::Unknown);
        }
        self.flags = self.flags.filter(|_| instruction.rflags_modified() == 0);
    }

    fn read(&self, instruction: &Instruction, operand: u32) -> Value {
        let is_high_byte = |it| {
            matches!(
                it,
                Register::AH | Register::BH | Register::CH | Register::DH
            )
        };
        let found = match instruction.op_kind(operand) {
            OpKind::Register if is_high_byte(instruction.op_register(operand)) => None,
            OpKind::Register => {
                number_of(instruction.op_register(operand)).map(|it| self.registers[it])
            }
            OpKind::Memory => (self.slots.iter())
                .find(|it| Some(it.0) == slot_of(instruction))
                .map(|it| it.1),
            _ => instruction
                .try_immediate(operand)
                .ok()
                .map(|bits| Value::Known {
                    bits,
                    from: instruction.ip(),
                }),
        };
        found.unwrap_or(Value::Unknown)
    }

    /// To the first operand.
    fn write(&mut self, instruction: &Instruction, value: Value) {
        let mask = mask_of(instruction, 0);
        let value = if mask < u32::MAX.into() {
            Value::Unknown
        } else {
            value.map(|bits| bits & mask)
        };
        if instruction.op0_kind() == OpKind::Register {
            number_of(instruction.op0_register())
                .into_iter()
                .for_each(|it| self.set(it, value));
        } else if let Some(slot) = slot_of(instruction) {
            self.slots.retain(|it| it.0 != slot);
            if value != Value::Unknown {
                self.slots.insert(0, (slot, value));
            }
            // The result that is being followed is never the one to make room.
            self.slots
                .sort_by_key(|it| !matches!(it.1, Value::Known { from: RESULT, .. }));
            self.slots.truncate(MOST_SLOTS);
        }
    }

    fn set(&mut self, register: usize, value: Value) {
        self.registers[register] = value;
        self.slots.retain(|it| it.0.0 != register);
    }
}

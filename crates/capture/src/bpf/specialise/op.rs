//! An instruction that can move, with what it reads and writes.

use kflame_filter::Insn;
use libbpf_rs::libbpf_sys as sys;

/// A bit for each register.
type Registers = u64;
const ARGUMENTS: Registers = 0b11_1110;

/// Places are indexes into the original code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    GoesOn,
    Jumps(usize),
    Branches(usize),
    Exits,
    /// Calls this function, or takes its address, and goes on.
    Names(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Op {
    pub insn: Insn,
    /// Of a 64-bit immediate
    pub high_half: i32,
    pub flow: Flow,
    /// The place that follows it
    pub next: usize,
}

impl Op {
    /// One for each slot. That for the second half of a wide instruction is never reached.
    pub fn decode(code: &[Insn]) -> Option<Vec<Self>> {
        let decode = |(at, &insn): (usize, &Insn)| {
            let mut op = Self {
                insn,
                high_half: 0,
                flow: Flow::GoesOn,
                next: at + 1,
            };
            let by = |offset: i32| {
                let place = (at + 1).checked_add_signed(offset as isize);
                place.filter(|&it| it < code.len())
            };
            if op.is_wide() {
                (op.high_half, op.next) = (code.get(at + 1)?.immediate, at + 2);
                if op.source() == sys::BPF_PSEUDO_FUNC as usize {
                    op.flow = Flow::Names(by(insn.immediate)?);
                }
            } else if matches!(op.class(), sys::BPF_JMP | sys::BPF_JMP32) {
                op.flow = match op.operation() {
                    sys::BPF_CALL if op.source() == sys::BPF_PSEUDO_CALL as usize => {
                        Flow::Names(by(insn.immediate)?)
                    }
                    sys::BPF_CALL => Flow::GoesOn,
                    sys::BPF_EXIT => Flow::Exits,
                    sys::BPF_JA => Flow::Jumps(by(insn.offset.into())?),
                    _ => Flow::Branches(by(insn.offset.into())?),
                };
            }
            Some(op)
        };
        code.iter().enumerate().map(decode).collect()
    }

    /// `places` says where each original place has gone. `None` if a jump has become too long.
    pub fn encode(mut self, places: &[usize], code: &mut Vec<Insn>) -> Option<()> {
        let distance = |to: usize| places[to] as i32 - code.len() as i32 - 1;
        match self.flow {
            Flow::Jumps(to) | Flow::Branches(to) => {
                self.insn.offset = distance(to).try_into().ok()?
            }
            Flow::Names(to) => self.insn.immediate = distance(to),
            Flow::GoesOn | Flow::Exits => {}
        }
        code.push(self.insn);
        if self.is_wide() {
            code.push(insn(0, 0, self.high_half));
        }
        Some(())
    }

    pub fn opposite_branch(mut self, to: usize) -> Option<Self> {
        const OPPOSITES: [(u32, u32); 5] = [
            (sys::BPF_JEQ, sys::BPF_JNE),
            (sys::BPF_JGT, sys::BPF_JLE),
            (sys::BPF_JGE, sys::BPF_JLT),
            (sys::BPF_JSGT, sys::BPF_JSLE),
            (sys::BPF_JSGE, sys::BPF_JSLT),
        ];
        let is_one = |pair: &&(u32, u32)| [pair.0, pair.1].contains(&self.operation());
        let (one, other) = OPPOSITES.iter().find(is_one)?;
        self.insn.code ^= (one ^ other) as u8;
        self.flow = Flow::Branches(to);
        Some(self)
    }

    pub fn class(&self) -> u32 {
        u32::from(self.insn.code) & 0x07
    }

    pub fn operation(&self) -> u32 {
        u32::from(self.insn.code) & 0xf0
    }

    pub fn mode(&self) -> u32 {
        u32::from(self.insn.code) & 0xe0
    }

    /// Of a load or a store.
    pub fn access_bytes(&self) -> usize {
        match u32::from(self.insn.code) & sys::BPF_DW {
            sys::BPF_B => 1,
            sys::BPF_H => 2,
            sys::BPF_W => 4,
            _ => 8,
        }
    }

    pub fn destination(&self) -> usize {
        usize::from(self.insn.registers & 0xf)
    }

    pub fn source(&self) -> usize {
        usize::from(self.insn.registers >> 4)
    }

    /// For arithmetic and branches. A change of byte order uses that bit for itself.
    pub fn has_source_register(&self) -> bool {
        u32::from(self.insn.code) & sys::BPF_X != 0
            && !(self.is_arithmetic() && self.operation() == sys::BPF_END)
    }

    pub fn is_arithmetic(&self) -> bool {
        matches!(self.class(), sys::BPF_ALU | sys::BPF_ALU64)
    }

    pub fn is_wide(&self) -> bool {
        u32::from(self.insn.code) == sys::BPF_LD | sys::BPF_IMM | sys::BPF_DW
    }

    pub fn slots(&self) -> usize {
        1 + usize::from(self.is_wide())
    }

    /// It does nothing but set its destination.
    pub fn is_pure(&self) -> bool {
        self.is_arithmetic() || self.is_wide() || self.class() == sys::BPF_LDX
    }

    pub fn successors(&self) -> impl Iterator<Item = usize> + use<> {
        let places = match self.flow {
            Flow::GoesOn | Flow::Names(_) => [Some(self.next), None],
            Flow::Jumps(to) => [Some(to), None],
            Flow::Branches(to) => [Some(self.next), Some(to)],
            Flow::Exits => [None, None],
        };
        places.into_iter().flatten()
    }

    /// The registers that it may read, and those that it overwrites.
    pub fn registers(&self) -> (Registers, Registers) {
        let (destination, source) = (1 << self.destination(), 1 << self.source());
        let operand = if self.has_source_register() {
            source
        } else {
            0
        };
        let immediate = self.insn.immediate as u32;
        match (self.class(), self.operation()) {
            (sys::BPF_LD, _) => (0, destination),
            (sys::BPF_LDX, _) => (source, destination),
            (sys::BPF_ST, _) => (destination, 0),
            (sys::BPF_STX, _) => match self.mode() {
                sys::BPF_ATOMIC if immediate == sys::BPF_CMPXCHG => (destination | source | 1, 1),
                sys::BPF_ATOMIC if immediate & sys::BPF_FETCH != 0 => {
                    (destination | source, source)
                }
                _ => (destination | source, 0),
            },
            (sys::BPF_ALU | sys::BPF_ALU64, sys::BPF_MOV) => (operand, destination),
            (sys::BPF_ALU | sys::BPF_ALU64, _) => (destination | operand, destination),
            (_, sys::BPF_CALL) if self.source() == 0 => {
                (arguments_of_helper(immediate), ARGUMENTS | 1)
            }
            (_, sys::BPF_CALL) => (ARGUMENTS, ARGUMENTS | 1),
            (_, sys::BPF_EXIT) => (1, 0),
            (_, sys::BPF_JA) => (0, 0),
            _ => (destination | operand, 0),
        }
    }
}

/// Exact for those that every hit calls.
fn arguments_of_helper(helper: u32) -> Registers {
    match helper {
        sys::BPF_FUNC_get_smp_processor_id
        | sys::BPF_FUNC_get_current_task
        | sys::BPF_FUNC_get_current_task_btf
        | sys::BPF_FUNC_get_current_pid_tgid
        | sys::BPF_FUNC_ktime_get_ns => 0,
        sys::BPF_FUNC_get_attach_cookie | sys::BPF_FUNC_task_pt_regs => 0b10,
        sys::BPF_FUNC_map_lookup_elem => 0b110,
        sys::BPF_FUNC_probe_read_kernel => 0b1110,
        _ => ARGUMENTS,
    }
}

pub(super) fn insn(code: u32, destination: usize, immediate: i32) -> Insn {
    Insn {
        code: code as u8,
        registers: destination as u8,
        offset: 0,
        immediate,
    }
}

//! What one machine instruction does to control flow, and its text.

mod listing;

use iced_x86::{
    Code, Decoder, DecoderOptions, Formatter, GasFormatter, Mnemonic, OpKind, Register,
};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64;

pub use self::listing::Listed;
use crate::flow::Kind;

/// No instruction is longer.
pub const MOST_BYTES: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    X86_64,
    Arm64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u8,
    pub branch: Option<Kind>,
    /// Whether a branch can also go on to the next instruction.
    pub is_conditional: bool,
    /// Where a direct branch goes.
    pub target: Option<u64>,
}

/// What Intel PT says of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traced {
    Plain,
    /// Nothing, but tracing can end there.
    WritesCr3,
    Conditional,
    /// A jump or a near call, with a packet unless it is direct.
    Near,
    /// It may be compressed into a bit.
    Return,
    /// Always with a packet, and no part of the stack of return addresses.
    Far,
}

impl Traced {
    pub fn decode(code: &[u8], address: u64) -> Option<(Instruction, Self)> {
        use Mnemonic as M;
        let decoded = x86(code, address)?;
        let instruction = x86_flow(&decoded);
        let is_far = matches!(
            decoded.code(),
            Code::Call_m1616
                | Code::Call_m1632
                | Code::Call_m1664
                | Code::Jmp_m1616
                | Code::Jmp_m1632
                | Code::Jmp_m1664
        );
        let traced = match decoded.mnemonic() {
            _ if instruction.is_conditional => Self::Conditional,
            M::Call | M::Jmp if !is_far => Self::Near,
            M::Ret => Self::Return,
            M::Vmlaunch | M::Vmresume | M::Vmcall | M::Uiret => Self::Far,
            M::Mov if decoded.op0_register() == Register::CR3 => Self::WritesCr3,
            _ if instruction.branch.is_some() => Self::Far,
            _ => Self::Plain,
        };
        Some((instruction, traced))
    }
}

impl Isa {
    /// By the name that `uname -m` gives.
    pub fn named(machine: &str) -> Option<Self> {
        match machine {
            "x86_64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Arm64),
            _ => None,
        }
    }

    /// The instruction that `code` starts with, if it is whole and valid.
    pub fn decode(self, code: &[u8], address: u64) -> Option<Instruction> {
        match self {
            Self::X86_64 => x86(code, address).map(|it| x86_flow(&it)),
            Self::Arm64 => Some(arm_flow(u32::from_le_bytes(*code.first_chunk()?), address)),
        }
    }

    /// In the syntax of the kernel's own assembly code. A direct branch ends with its target.
    pub fn text(self, code: &[u8], address: u64) -> Option<String> {
        let mut text = String::new();
        match self {
            Self::X86_64 => {
                let mut formatter = GasFormatter::new();
                let options = formatter.options_mut();
                options.set_uppercase_hex(false);
                options.set_branch_leading_zeros(false);
                options.set_small_hex_numbers_in_decimal(false);
                options.set_rip_relative_addresses(true);
                formatter.format(&x86(code, address)?, &mut text);
            }
            Self::Arm64 => {
                let decoded = a64::InstDecoder::default().decode(&mut U8Reader::new(code));
                text = decoded.ok()?.to_string();
                if let Some(target) = self.decode(code, address)?.target {
                    text.truncate(text.rfind(' ')?);
                    text += &format!(" {target:#x}");
                } else if let Some((start, distance)) = text.split_once('$') {
                    let distance = i64::from_str_radix(&distance.replacen("0x", "", 1), 16).ok()?;
                    // `adrp` counts from the start of its own page.
                    let from = match start.starts_with("adrp") {
                        true => address & !0xfff,
                        false => address,
                    };
                    text = format!("{start}{:#x}", from.wrapping_add_signed(distance));
                }
            }
        }
        Some(text)
    }
}

fn x86(code: &[u8], address: u64) -> Option<iced_x86::Instruction> {
    let decoded = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    (!decoded.is_invalid()).then_some(decoded)
}

fn x86_flow(decoded: &iced_x86::Instruction) -> Instruction {
    use Mnemonic as M;
    let is_direct = decoded.op0_kind() == OpKind::NearBranch64 && decoded.mnemonic() != M::Xbegin;
    let branch = match decoded.mnemonic() {
        M::Call => Some(Kind::Call),
        M::Ret | M::Retf => Some(Kind::Return),
        M::Jmp => Some(Kind::Jump),
        M::Syscall | M::Sysenter | M::Int | M::Int1 | M::Int3 => Some(Kind::SystemCall),
        M::Iret | M::Iretd | M::Iretq | M::Erets | M::Eretu => Some(Kind::Resume),
        M::Sysret | M::Sysretq | M::Sysexit | M::Sysexitq => Some(Kind::Resume),
        _ => is_direct.then_some(Kind::Jump),
    };
    Instruction {
        length: decoded.len() as u8,
        branch,
        is_conditional: is_direct && !matches!(decoded.mnemonic(), M::Call | M::Jmp),
        target: is_direct.then(|| decoded.near_branch64()),
    }
}

fn arm_flow(word: u32, address: u64) -> Instruction {
    let relative = |lowest: u32, bits: u32| {
        let words = ((word << (32 - lowest - bits)) as i32) >> (32 - bits);
        Some(address.wrapping_add_signed(4 * i64::from(words)))
    };
    let (branch, is_conditional, target) = match word >> 24 {
        0x14..=0x17 => (Some(Kind::Jump), false, relative(0, 26)),
        0x94..=0x97 => (Some(Kind::Call), false, relative(0, 26)),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => (Some(Kind::Jump), true, relative(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => (Some(Kind::Jump), true, relative(5, 14)),
        0xd4 if word & 0x00e0_001f == 1 => (Some(Kind::SystemCall), false, None),
        // By register, with or without pointer authentication.
        0xd6 | 0xd7 => {
            let kind = match word >> 21 & 7 {
                0 => Kind::Jump,
                1 => Kind::Call,
                2 => Kind::Return,
                _ => Kind::Resume,
            };
            (Some(kind), false, None)
        }
        _ => (None, false, None),
    };
    Instruction {
        length: 4,
        branch,
        is_conditional,
        target,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm64_operands_relative_to_the_instruction_are_addresses() {
        for (word, expected) in [
            (0xb000_0000_u32, "adrp x0, 0x6000"),
            (0xf0ff_ffe0, "adrp x0, 0x4000"),
            (0x1000_0040, "adr x0, 0x512c"),
            (0x10ff_ffc0, "adr x0, 0x511c"),
            (0x58ff_ffc0, "ldr x0, 0x511c"),
        ] {
            let text = Isa::Arm64.text(&word.to_le_bytes(), 0x5124);
            assert_eq!(text.as_deref(), Some(expected));
        }
    }
}

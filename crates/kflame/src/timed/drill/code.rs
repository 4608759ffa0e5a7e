//! What a function calls, going by its machine code.

use std::io;

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use kflame_kernel::{Symbol, Symbols};

use kflame_objects::Kcore;

const MAX_FUNCTION_BYTES: u64 = 64 << 10;

pub struct Callees<'a> {
    pub direct: Vec<Symbol<'a>>,
    /// It also calls or jumps through a pointer.
    pub indirect: bool,
    /// The targets of its tail calls; `None` for one through a pointer.
    pub tail_calls: Vec<Option<u64>>,
}

impl Callees<'_> {
    /// Whether the function may have left the stack by the time that this callee runs.
    pub fn may_jump_to(&self, address: u64) -> bool {
        let is_direct = self.direct.iter().any(|it| it.address == address);
        self.tail_calls.contains(&Some(address)) || (!is_direct && self.tail_calls.contains(&None))
    }
}

/// Includes tail calls, and the calls in the function's `.cold` part.
pub fn callees(symbols: &Symbols, address: u64) -> io::Result<Callees<'_>> {
    if !cfg!(target_arch = "x86_64") {
        return Err(io::Error::other("only x86-64 code is decoded"));
    }
    let kcore = Kcore::open()?;
    let mut callees = Callees {
        direct: Vec::new(),
        indirect: false,
        tail_calls: Vec::new(),
    };
    let (mut parts, mut done) = (vec![address], 0);
    while let Some(&start) = parts.get(done) {
        done += 1;
        let next = symbols.iter().find(|symbol| symbol.address > start);
        let length = next.map_or(u64::MAX, |next| next.address - start);
        let code = kcore.read(start, length.min(MAX_FUNCTION_BYTES))?;
        for (target, is_call) in branches(&code, start) {
            // A thunk that the kernel made while booting has no symbol.
            let symbol = target.and_then(|it| symbols.containing(it));
            if symbol.is_some_and(|it| parts.contains(&it.address)) {
                continue;
            } else if let Some(cold) = symbol.filter(|it| it.name.contains(".cold")) {
                parts.push(cold.address);
                continue;
            }
            let callee = symbol
                .filter(|it| !it.name.starts_with("__x86_indirect") && Some(it.address) == target);
            match callee {
                None => callees.indirect = true,
                Some(known) if callees.direct.contains(&known) => {}
                Some(new) => callees.direct.push(new),
            }
            if !is_call {
                callees.tail_calls.push(callee.map(|it| it.address));
            }
        }
    }
    Ok(callees)
}

/// The target of each call and jump, or `None` for one through a pointer, and whether it is a call.
fn branches(code: &[u8], address: u64) -> impl Iterator<Item = (Option<u64>, bool)> {
    let instructions = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    instructions.filter_map(|it| match (it.op0_kind(), it.mnemonic()) {
        (OpKind::NearBranch64, _) => {
            Some((Some(it.near_branch64()), it.mnemonic() == Mnemonic::Call))
        }
        (_, Mnemonic::Call) => Some((None, true)),
        (_, Mnemonic::Jmp) => Some((None, false)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::branches;

    #[test]
    fn calls_are_told_from_bytes_that_look_like_them() {
        // mov eax, 0xe8; call +0x10; call rax; jmp -0x20; ret
        let code = b"\xb8\xe8\0\0\0\xe8\x10\0\0\0\xff\xd0\xe9\xe0\xff\xff\xff\xc3";
        let found: Vec<_> = branches(code, 0x1000).collect();
        assert_eq!(
            found,
            [(Some(0x101a), true), (None, true), (Some(0xff1), false)]
        );
    }
}

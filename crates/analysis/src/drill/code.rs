//! What a function calls, going by its machine code.

use std::io;

use kflame_branch::disassembly::Isa;
use kflame_branch::flow::Kind;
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
    let isa = Isa::named(std::env::consts::ARCH)
        .ok_or_else(|| io::Error::other("only x86-64 and arm64 code is decoded"))?;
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
        for (target, is_call) in branches(isa, &code, start) {
            let target = target.map(|it| match isa {
                Isa::Arm64 => behind_veneer(&kcore.read(it, 12).unwrap_or_default(), it),
                Isa::X86_64 => it,
            });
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
fn branches(isa: Isa, code: &[u8], address: u64) -> Vec<(Option<u64>, bool)> {
    let (mut found, mut offset) = (Vec::new(), 0);
    while offset < code.len() {
        let instruction = isa.decode(&code[offset..], address + offset as u64);
        offset += instruction.map_or(1, |it| it.length.into());
        found.extend(instruction.and_then(|it| match it.branch? {
            Kind::Call => Some((it.target, true)),
            Kind::Jump => Some((it.target, false)),
            _ => None,
        }));
    }
    found
}

/// An arm64 module calls afar through `adrp x16; add x16, x16; br x16`. Other code is its own target.
fn behind_veneer(code: &[u8], address: u64) -> u64 {
    let &[page, low, jump] = code.as_chunks().0 else {
        return address;
    };
    let [page, low, jump] = [page, low, jump].map(u32::from_le_bytes);
    if [page & 0x9f00_001f, low & 0xffc0_03ff, jump] != [0x9000_0010, 0x9100_0210, 0xd61f_0200] {
        return address;
    }
    let pages = ((page << 8) as i32 >> 13) << 2 | (page >> 29 & 3) as i32;
    (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12) + u64::from(low >> 10 & 0xfff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_from_bytes_that_look_like_them() {
        // mov eax, 0xe8; call +0x10; call rax; jmp -0x20; ret
        let code = b"\xb8\xe8\0\0\0\xe8\x10\0\0\0\xff\xd0\xe9\xe0\xff\xff\xff\xc3";
        let found = branches(Isa::X86_64, code, 0x1000);
        assert_eq!(
            found,
            [(Some(0x101a), true), (None, true), (Some(0xff1), false)]
        );
    }

    #[test]
    fn an_arm64_call_is_followed_through_a_veneer() {
        let code = |words: [u32; 3]| words.map(u32::to_le_bytes).concat();
        // bl +0x10; blr x1; ret
        let calls = code([0x9400_0004, 0xd63f_0020, 0xd65f_03c0]);
        let found = branches(Isa::Arm64, &calls, 0x1000);
        assert_eq!(found, [(Some(0x1010), true), (None, true)]);
        // adrp x16, -0x3000; add x16, x16, #0x124; br x16
        let veneer = code([0xb0ff_fff0, 0x9104_9210, 0xd61f_0200]);
        assert_eq!(behind_veneer(&veneer, 0x8010), 0x5124);
        assert_eq!(behind_veneer(&calls, 0x8010), 0x8010);
    }
}

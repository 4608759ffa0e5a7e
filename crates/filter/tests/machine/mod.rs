//! A made-up machine on which emitted code runs, in the rbpf interpreter.
//!
//! Fill a [`Machine`], then call [`Machine::filter`] or [`Machine::values`].

#![allow(dead_code, reason = "each test uses a part")]

mod helpers;
mod interpreter;

use std::collections::BTreeMap;

use kflame_filter::insn::Insn;

pub const PAGE: u64 = 4096;
/// Some address in each half of the address space.
pub const KERNEL: u64 = 0xffff_8880_0000_0000;
pub const USER: u64 = 0x7f00_0000_0000;
/// Where the context appears to be.
pub const CONTEXT: u64 = 0xffff_c900_0000_0000;
const PER_CPU: u64 = 0xffff_e8ff_0000_0000;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub pid: u32,
    pub tid: u32,
    /// The process and thread ids in the namespace that is asked for, if the task is in it.
    pub namespace_ids: Option<(u32, u32)>,
    pub cpu: u32,
    pub task: u64,
    /// At most 15 bytes.
    pub comm: Vec<u8>,
    /// A direct load from a user's address fails the test.
    pub has_no_guard: bool,
    context_bytes: usize,
    pages: BTreeMap<u64, Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub matched: bool,
    pub failed_reads: u64,
}

impl Machine {
    /// Maps whole pages as needed, filled with zeros.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        for (address, byte) in (address..).zip(bytes) {
            let page = self
                .pages
                .entry(address / PAGE)
                .or_insert_with(|| vec![0; PAGE as usize]);
            page[(address % PAGE) as usize] = *byte;
        }
    }

    pub fn byte(&self, address: u64) -> Option<u8> {
        Some(self.pages.get(&(address / PAGE))?[(address % PAGE) as usize])
    }

    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        (0..length as u64)
            .map(|index| self.byte(address.wrapping_add(index)))
            .collect()
    }

    pub fn integer(&self, address: u64, length: usize) -> Option<u64> {
        Some(little_endian(&self.bytes(address, length)?))
    }

    /// Up to `limit` bytes, of which only the last can be a NUL.
    pub fn string(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < limit && bytes.last() != Some(&0) {
            bytes.push(self.byte(address.wrapping_add(bytes.len() as u64))?);
        }
        Some(bytes)
    }

    /// A load past the end of the context, or one that is not aligned, fails the test.
    pub fn set_context(&mut self, bytes: &[u8]) {
        self.context_bytes = bytes.len();
        self.write(CONTEXT, bytes);
    }

    pub fn set_arguments(&mut self, arguments: &[u64]) {
        self.set_context(&words(arguments));
    }

    /// Where to write this CPU's copy of the variable with that BTF id.
    pub fn per_cpu_address(variable: u32) -> u64 {
        PER_CPU + u64::from(variable) * PAGE
    }

    pub fn filter(&self, code: &[Insn]) -> Verdict {
        let result = interpreter::run(self, code, &mut [0; 8]).result;
        Verdict {
            matched: result & 1 == 1,
            failed_reads: result >> 1,
        }
    }

    /// The buffer, which starts out dirty, and the number of failed reads.
    pub fn values(&self, code: &[Insn], bytes: usize) -> (Vec<u8>, u64) {
        let mut buffer = vec![0xa5; bytes];
        let failed_reads = interpreter::run(self, code, &mut buffer).result;
        (buffer, failed_reads)
    }

    /// How often a filter calls a helper to read memory.
    pub fn helper_reads(&self, code: &[Insn]) -> usize {
        interpreter::run(self, code, &mut [0; 8]).helper_reads
    }
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Of at most eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    let add = |value, &byte| value << 8 | u64::from(byte);
    bytes.iter().rfold(0, add)
}

fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

//! The addresses of a sample's stack, as `perf script` lists them.

use super::{Attribute, Cursor, Mode, Record, Sample};

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
/// A cookie follows, not addresses.
const USER_DEFERRED: u64 = -640_i64 as u64;
const FIRST_MARK: u64 = -4095_i64 as u64;

/// One address of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub mode: Mode,
    pub address: u64,
    /// If an unwinder found this as a return address, the address before it in the chain.
    pub callee: Option<u64>,
}

impl Link {
    /// The address of an instruction itself.
    pub fn at(mode: Mode, address: u64) -> Self {
        Self {
            mode,
            address,
            callee: None,
        }
    }
}

/// Replaces `chain` with the stack, innermost first. If the user part is deferred, this gives the
/// cookie of the [`DeferredChain`] that has it.
pub fn call_chain(sample: &Sample, event: &Attribute, chain: &mut Vec<Link>) -> Option<u64> {
    chain.clear();
    let cookie = add_links(sample.call_chain, sample.mode, chain);
    let mut calls = sample.branches().peekable();
    if let Some(innermost) = calls.peek().filter(|_| event.has_branch_call_stacks()) {
        // The sampled instruction says more than the start of the function that holds it.
        match chain.iter().position(|it| it.mode == Mode::User) {
            Some(first) => chain.truncate(first + 1),
            None => chain.push(Link::at(Mode::User, innermost.to)),
        }
        chain.extend(calls.map(|call| Link::at(Mode::User, call.from)));
    }
    if chain.is_empty() {
        chain.extend(sample.ip.map(|ip| Link::at(sample.mode, ip)));
    }
    cookie
}

fn add_links(words: Cursor, mut mode: Mode, chain: &mut Vec<Link>) -> Option<u64> {
    let (mut words, mut callee) = (words.words(), None);
    while let Some(word) = words.next() {
        (mode, callee) = match word {
            KERNEL => (Mode::Kernel, None),
            USER => (Mode::User, None),
            USER_DEFERRED => return words.next(),
            FIRST_MARK.. => (Mode::Other, None),
            address => {
                chain.push(Link {
                    mode,
                    address,
                    callee,
                });
                (mode, Some(address))
            }
        };
    }
    None
}

/// A user stack that the kernel unwound as its task was about to return to user space.
pub struct DeferredChain {
    pub cookie: u64,
    /// Innermost first.
    pub links: Vec<Link>,
}

impl DeferredChain {
    pub fn parse(record: &Record) -> Option<Self> {
        let (mut body, mut links) = (record.body, Vec::new());
        let (cookie, count) = (body.u64()?, body.u64()?);
        add_links(body.part(count.checked_mul(8)?)?, Mode::User, &mut links);
        Some(Self { cookie, links })
    }
}

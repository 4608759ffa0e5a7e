//! The addresses of a sample's stack, as `perf script` lists them.

use super::{Attribute, Mode, Sample};

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
/// A cookie follows, not addresses.
const USER_DEFERRED: u64 = -640_i64 as u64;
const FIRST_MARK: u64 = -4095_i64 as u64;

/// Replaces `chain` with the stack, innermost first.
pub fn call_chain(sample: &Sample, event: &Attribute, chain: &mut Vec<(Mode, u64)>) {
    chain.clear();
    let mut mode = sample.mode;
    for word in sample.call_chain.words() {
        match word {
            KERNEL => mode = Mode::Kernel,
            USER => mode = Mode::User,
            USER_DEFERRED => break,
            FIRST_MARK.. => mode = Mode::Other,
            address => chain.push((mode, address)),
        }
    }
    let mut calls = sample.branches().peekable();
    if let Some(innermost) = calls.peek().filter(|_| event.has_branch_call_stacks()) {
        // The sampled instruction says more than the start of the function that holds it.
        let user = chain.iter().position(|&(mode, _)| mode == Mode::User);
        match user {
            Some(first) => chain.truncate(first + 1),
            None => chain.push((Mode::User, innermost.to)),
        }
        chain.extend(calls.map(|call| (Mode::User, call.from)));
    }
    if chain.is_empty() {
        chain.extend(sample.ip.map(|ip| (sample.mode, ip)));
    }
}

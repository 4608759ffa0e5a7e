//! Which of a failed call's failed callees, if any, made it fail.
//!
//! Results alone cannot tell: a function may handle a callee's -EINVAL, and then return its own.
//! So its code is followed on from the call, with the callee's result in rax.

use std::cell::RefCell;
use std::sync::Arc;

use kflame_capture::{FailedCall, ResultType, Watched};
use kflame_kernel::Symbols;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::{Flow, Outcome, Seen};
use super::machine::{ARGUMENTS, Machine, RESULT, Value};
use crate::machine_code::MachineCode;

/// Its low half is 0, so code that takes it for an `int` cannot tell it from NULL.
const VALID_POINTER: u64 = 0xffff_8880_0000_0000;

pub(super) struct Causes {
    pub watched: Vec<Watched>,
    addresses: FxHashSet<u64>,
    code: Option<MachineCode>,
    symbols: Arc<Symbols>,
    /// By function: the register whose argument it returns
    echoes: RefCell<FxHashMap<u64, Option<usize>>>,
}

fn is_number(outcome: &Outcome, result: i16) -> bool {
    matches!(*outcome, Outcome::Returns(Value::Known { bits, .. }) if bits as i32 == i32::from(result) && (result != 0 || bits == 0))
}

/// A later call's result cannot be, or that call would have been taken for the cause.
fn could_be(outcome: &Outcome, result: i16) -> bool {
    is_number(outcome, result)
        || matches!(
            outcome,
            Outcome::Returns(Value::Earlier(_) | Value::Unknown)
        )
}

impl Causes {
    pub fn new(watched: Vec<Watched>, code: Option<MachineCode>, symbols: Arc<Symbols>) -> Self {
        Self {
            addresses: watched.iter().map(|it| it.function.address).collect(),
            watched,
            code,
            symbols,
            echoes: RefCell::default(),
        }
    }

    pub fn code(&self) -> Option<&MachineCode> {
        self.code.as_ref()
    }

    pub fn of<'a>(&self, call: &'a FailedCall) -> Option<&'a FailedCall> {
        let start = self.address(call);
        let home = |it: &FailedCall| self.symbols.containing(it.return_address - 1);
        let is_direct = |it: &&FailedCall| {
            home(it).is_some_and(|it| it.address == start || it.name.contains(".cold"))
        };
        let callees = || {
            call.callees
                .iter()
                .rev()
                .filter(|it| self.echo(it).is_none())
        };
        let alike = || callees().filter(|it| it.result == call.result);
        if let Some(tail) = callees().find(|it| it.is_tail_call) {
            return Some(tail);
        }
        let Some(code) = &self.code else {
            let is_last = |it: &&FailedCall| call.last_call == Some(it.return_address);
            let is_failure = |it: &&FailedCall| {
                it.result != 0 || self.watched[it.function].result_type == ResultType::Pointer
            };
            return alike()
                .find(is_direct)
                .or_else(|| callees().filter(is_failure).find(is_last));
        };
        let echoes = call
            .callees
            .iter()
            .filter_map(|it| Some((self.address(it), self.echo(it)?)));
        let free = Flow {
            echoes: echoes.collect(),
            ..Flow::of(code, start)
        };
        let after = |callee: &FailedCall, bits, as_seen: bool| {
            let is_hot = home(callee).is_some_and(|it| it.address == start);
            let last = call.last_call.filter(|_| as_seen && is_hot && !call.is_cut);
            let seen = last.map(|last_return_address| Seen {
                last_return_address,
                watched: &self.addresses,
            });
            let mut machine = Machine::new();
            machine.return_from_call(Value::Known { bits, from: RESULT });
            Flow {
                seen,
                echoes: free.echoes.clone(),
                ..free
            }
            .outcomes(callee.return_address, machine, |_| false)
        };
        let after_failure = |callee| (callee, after(callee, i64::from(callee.result) as u64, true));
        let followed: Vec<_> = callees().filter(is_direct).map(after_failure).collect();

        let is_result =
            |it: &Outcome| matches!(it, Outcome::Returns(Value::Known { from: RESULT, .. }));
        let passed_on = followed.iter().find(|(_, all)| {
            all.iter()
                .any(|it| is_result(it) && is_number(it, call.result))
        });
        let turned = || {
            followed.iter().find(|(callee, all)| {
                let is_pointer = callee.result == 0
                    || self.watched[callee.function].result_type == ResultType::Pointer;
                let possible: Vec<_> = all.iter().filter(|it| could_be(it, call.result)).collect();
                if possible.is_empty() {
                    return false;
                }
                let otherwise = after(callee, if is_pointer { VALID_POINTER } else { 0 }, false);
                // The failure left it no other way, or opened one that success does not.
                (possible.len() == all.len() && *all != otherwise)
                    || possible.iter().any(|it| !otherwise.contains(it))
            })
        };
        // It may have come by way of memory, if the function has no such constant itself.
        let stored = || {
            let is_own = |it: &Outcome| is_number(it, call.result);
            alike().next().filter(|it| {
                it.result != 0
                    && !free
                        .outcomes(start, Machine::new(), is_own)
                        .iter()
                        .any(is_own)
            })
        };
        passed_on.or_else(turned).map(|it| it.0).or_else(stored)
    }

    fn address(&self, call: &FailedCall) -> u64 {
        self.watched[call.function].function.address
    }

    /// A function such as dev_err_probe only hands an error back, and is no cause of it.
    fn echo(&self, call: &FailedCall) -> Option<usize> {
        let (code, start) = (self.code.as_ref()?, self.address(call));
        *self.echoes.borrow_mut().entry(start).or_insert_with(|| {
            let register = |it: &Outcome| match *it {
                Outcome::Returns(Value::Earlier(register)) => {
                    Some(register).filter(|it| ARGUMENTS.contains(it))
                }
                _ => None,
            };
            let outcomes =
                Flow::of(code, start).outcomes(start, Machine::new(), |it| register(it).is_none());
            outcomes
                .first()
                .filter(|_| outcomes.len() == 1)
                .and_then(register)
        })
    }
}

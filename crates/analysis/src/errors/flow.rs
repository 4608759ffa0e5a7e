//! Follows every way from a place in a function to its returns, and says what they return.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};

use super::machine::{Machine, RAX, Value};
use crate::machine_code::MachineCode;

const MOST_STEPS: usize = 50_000;
/// ftrace's call, which changes no register, ends within this many bytes of a function's start.
const ENTRY_BYTES: u64 = 9;
const NEVER_RETURN: [&str; 4] = [
    "__stack_chk_fail",
    "__fortify_panic",
    "fortify_panic",
    "panic",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Returns(Value),
    /// A way that the call is known not to have taken, or that was too long to follow.
    Elsewhere,
}

pub(super) enum Step {
    To(u64),
    Ends(Option<Outcome>),
}

/// What was seen of the call: its last call of a watched function.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub last_return_address: u64,
    pub watched: &'a FxHashSet<u64>,
}

pub(super) struct Flow<'a> {
    pub code: &'a MachineCode,
    /// The function's address
    pub start: u64,
    /// The functions that return one of their arguments, each with its register.
    pub echoes: FxHashMap<u64, usize>,
    pub seen: Option<Seen<'a>>,
}

impl<'a> Flow<'a> {
    pub fn of(code: &'a MachineCode, start: u64) -> Self {
        Self {
            code,
            start,
            echoes: FxHashMap::default(),
            seen: None,
        }
    }

    /// `holds` is the outcome of the instruction's condition.
    pub fn step(&self, machine: &mut Machine, it: &Instruction, holds: bool) -> Step {
        let (target, next) = (it.near_branch_target(), Step::To(it.next_ip()));
        let callee = || {
            self.code
                .symbols
                .containing(target)
                .map_or("", |it| it.name)
        };
        let result = |machine: &Machine| match self.echoes.get(&target) {
            Some(&register) => machine.registers[register],
            None => Value::Later(it.ip()),
        };
        let returns = |value| Step::Ends(Some(Outcome::Returns(value)));
        match it.flow_control() {
            FlowControl::Return => returns(machine.registers[RAX]),
            FlowControl::ConditionalBranch if !holds => next,
            FlowControl::ConditionalBranch
            | FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch => {
                if self.code.part_of(self.start, target).is_some() {
                    Step::To(target)
                } else if callee().contains("return_thunk") {
                    returns(machine.registers[RAX])
                } else {
                    returns(result(machine))
                }
            }
            FlowControl::Call if it.next_ip().wrapping_sub(self.start) <= ENTRY_BYTES => next,
            FlowControl::Call if NEVER_RETURN.contains(&callee()) => Step::Ends(None),
            FlowControl::Call | FlowControl::IndirectCall => {
                machine.return_from_call(result(machine));
                next
            }
            // Padding. A `ud2` may be a WARN, which goes on.
            _ if it.mnemonic() == Mnemonic::Int3 => Step::Ends(None),
            _ => {
                machine.execute(it, holds);
                next
            }
        }
    }

    /// All outcomes, or those up to the first that is `enough`.
    pub fn outcomes(
        &self,
        from: u64,
        machine: Machine,
        enough: impl Fn(&Outcome) -> bool,
    ) -> BTreeSet<Outcome> {
        let has_passed = self.seen.is_none_or(|it| it.last_return_address == from);
        let (mut waiting, mut met) = (vec![(from, machine, has_passed)], FxHashSet::default());
        let mut outcomes = BTreeSet::new();
        for _ in 0..MOST_STEPS {
            let Some((address, machine, has_passed)) = waiting.pop() else {
                return outcomes;
            };
            let Some(instruction) = self.code.at(address) else {
                continue;
            };
            let is_branch = instruction.flow_control() != FlowControl::Next;
            if is_branch && !met.insert((address, machine.clone(), has_passed)) {
                continue;
            }
            let is_last = self
                .seen
                .is_some_and(|it| it.last_return_address == instruction.next_ip());
            let decided = machine.decides(&instruction);
            for holds in [true, false]
                .into_iter()
                .filter(|&it| decided.is_none_or(|known| known == it))
            {
                let mut machine = machine.clone();
                let outcome = match self.step(&mut machine, &instruction, holds) {
                    _ if has_passed && !is_last && self.would_be_seen(&instruction) => {
                        Outcome::Elsewhere
                    }
                    // A call that never returns can be a function's last instruction.
                    Step::To(next)
                        if is_branch && self.code.part_of(self.start, next).is_none() =>
                    {
                        continue;
                    }
                    Step::To(next) => {
                        waiting.push((next, machine, has_passed || is_last));
                        continue;
                    }
                    Step::Ends(None) => continue,
                    Step::Ends(Some(outcome)) if has_passed => outcome,
                    Step::Ends(Some(_)) => Outcome::Elsewhere,
                };
                outcomes.insert(outcome);
                if enough(&outcome) {
                    return outcomes;
                }
            }
        }
        outcomes.insert(Outcome::Elsewhere);
        outcomes
    }

    /// The programs do not take a call from a cold part for the function's own.
    fn would_be_seen(&self, instruction: &Instruction) -> bool {
        let is_hot = || {
            self.code
                .symbols
                .containing(instruction.ip())
                .is_some_and(|it| it.address == self.start)
        };
        let is_watched = self
            .seen
            .is_some_and(|it| it.watched.contains(&instruction.near_branch_target()));
        instruction.is_call_near() && is_watched && is_hot()
    }
}

//! Which instruction of a function decided that it would fail, given the branches that it passed.

use iced_x86::Instruction;
use kflame_kernel::Function;

use super::flow::{Flow, Outcome, Step};
use super::machine::{Machine, Value, holds, is_conditional};
use crate::machine_code::MachineCode;

/// Between two branches. It only ends a loop that has none.
const MOST_STEPS: usize = 10_000;

/// The conditional instructions of a function and of its cold parts.
pub(super) fn branches(code: &MachineCode, function: &Function) -> Vec<Function> {
    let (mut parts, mut found) = (vec![(function.address, function.name.clone())], Vec::new());
    for index in 0.. {
        let Some((start, name)) = parts.get(index).cloned() else {
            break;
        };
        for instruction in code.instructions(start) {
            let part = code.part_of(function.address, instruction.near_branch_target());
            if let Some(part) = part.filter(|new| parts.iter().all(|it| it.0 != new.address)) {
                parts.push((part.address, part.name.into()));
            }
            if is_conditional(&instruction) {
                found.push(Function {
                    name: name.clone(),
                    address: start,
                    offset: (instruction.ip() - start) as u32,
                    by_glob: true,
                    ..function.clone()
                });
            }
        }
    }
    found
}

/// The call whose result the function passed on, or else the last branch whose other way could have
/// led to another result. Branches after that only clean up, or check the stack.
/// `passed` has each branch's address, with the processor's flags there.
pub(super) fn deciding(code: &MachineCode, start: u64, passed: &[(u64, u16)]) -> Option<u64> {
    let flow = Flow::of(code, start);
    let (mut address, mut machine) = (start, Machine::new());
    let mut trail: Vec<(Instruction, Machine, bool)> = Vec::new();
    for &(branch, flags) in passed {
        // The earliest may have been forgotten, and the kernel refuses a kprobe on some.
        if run(&flow, &mut address, &mut machine).is_some() || address != branch {
            machine = Machine::new();
        }
        let instruction = code.at(branch)?;
        trail.push((instruction, machine.clone(), holds(&instruction, flags)));
        match flow.step(&mut machine, &instruction, holds(&instruction, flags)) {
            Step::To(next) => address = next,
            Step::Ends(outcome) => return choose(&flow, &trail, outcome),
        }
    }
    let outcome = run(&flow, &mut address, &mut machine);
    choose(&flow, &trail, outcome)
}

/// Up to the next conditional instruction, or to the function's end.
fn run(flow: &Flow, address: &mut u64, machine: &mut Machine) -> Option<Outcome> {
    for _ in 0..MOST_STEPS {
        let instruction = flow.code.at(*address).filter(|it| !is_conditional(it))?;
        match flow.step(machine, &instruction, true) {
            Step::To(next) => *address = next,
            Step::Ends(outcome) => return outcome,
        }
    }
    None
}

fn choose(
    flow: &Flow,
    trail: &[(Instruction, Machine, bool)],
    outcome: Option<Outcome>,
) -> Option<u64> {
    let constant = match outcome {
        Some(Outcome::Returns(Value::Later(call))) => return Some(call),
        Some(Outcome::Returns(Value::Known { from, .. })) => Some(from),
        _ => None,
    };
    let differs = |it: &Outcome| Some(*it) != outcome;
    let decides = |(instruction, machine, held): &&(Instruction, Machine, bool)| {
        let mut machine = machine.clone();
        match flow.step(&mut machine, instruction, !held) {
            Step::To(next) => flow.outcomes(next, machine, differs).iter().any(differs),
            Step::Ends(other) => other.as_ref().is_some_and(differs),
        }
    };
    let branch = trail.iter().rfind(decides).map(|it| it.0.ip());
    branch.or(constant).or(trail.last().map(|it| it.0.ip()))
}

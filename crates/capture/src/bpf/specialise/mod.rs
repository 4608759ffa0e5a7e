//! Rewrites a program for its settings: they become constants, and what they rule out is removed.
//!
//! The verifier skips such code too, but only after several passes over all of it, and it leaves
//! every load of a setting for each hit to pay.

mod constants;
mod liveness;
mod op;
mod stack;
#[cfg(test)]
mod tests;

use std::os::fd::RawFd;

use kflame_filter::Insn;
use libbpf_rs::libbpf_sys::bpf_func_info;

use op::{Flow, Op};

/// A frozen map.
pub(super) struct Settings {
    pub map: RawFd,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub(super) struct Program {
    pub code: Vec<Insn>,
    /// In the order of the code
    pub functions: Vec<bpf_func_info>,
}

/// A program with a jump to nowhere is left for the verifier to refuse.
pub(super) fn specialise(program: Program, settings: &[Settings]) -> Program {
    let Some(mut ops) = Op::decode(&program.code) else {
        return program;
    };
    let starts = program.functions.iter().map(|it| it.insn_off as usize);
    let mut kept = vec![false; ops.len()];
    let (mut waiting, mut seen) = (vec![0], vec![0]);
    while let Some(start) = waiting.pop() {
        let end = starts.clone().find(|&it| it > start).unwrap_or(ops.len());
        let reached = constants::fold(&mut ops, start..end, settings);
        liveness::keep_needed(&ops, &reached, &mut kept);
        stack::pack(&mut ops, &reached, &kept);
        for at in reached.into_iter().filter(|&at| kept[at]) {
            if let Flow::Names(function) = ops[at].flow
                && !seen.contains(&function)
            {
                seen.push(function);
                waiting.push(function);
            }
        }
    }
    drop_idle_jumps(&ops, &mut kept);
    invert_branches_over_jumps(&mut ops, &mut kept);

    let slots = |at: usize| if kept[at] { ops[at].slots() } else { 0 };
    let places = (0..ops.len()).scan(0, |next, at| {
        Some(std::mem::replace(next, *next + slots(at)))
    });
    let places: Vec<usize> = places.collect();
    let mut code = Vec::new();
    for op in (0..ops.len()).filter(|&at| kept[at]).map(|at| ops[at]) {
        if op.encode(&places, &mut code).is_none() {
            return program;
        }
    }
    let mut functions = program.functions;
    functions.retain(|it| seen.contains(&(it.insn_off as usize)));
    for function in &mut functions {
        function.insn_off = places[function.insn_off as usize] as u32;
    }
    Program { code, functions }
}

/// Those to the next instruction that is kept.
fn drop_idle_jumps(ops: &[Op], kept: &mut [bool]) {
    let mut next_kept = ops.len();
    for at in (0..ops.len()).rev() {
        if let Flow::Jumps(to) | Flow::Branches(to) = ops[at].flow
            && (at + 1..=next_kept).contains(&to)
        {
            kept[at] = false;
        }
        if kept[at] {
            next_kept = at;
        }
    }
}

/// LLVM cannot reverse a BPF branch, and so branches over a jump.
fn invert_branches_over_jumps(ops: &mut [Op], kept: &mut [bool]) {
    let places: Vec<usize> = (0..ops.len()).filter(|&at| kept[at]).collect();
    let mut is_target = vec![false; ops.len()];
    for &at in &places {
        if let Flow::Jumps(to) | Flow::Branches(to) = ops[at].flow {
            is_target[to] = true;
        }
    }
    for three in places.windows(3) {
        let (branch, jump, after) = (three[0], three[1], three[2]);
        if let (Flow::Branches(over), Flow::Jumps(to)) = (ops[branch].flow, ops[jump].flow)
            && (jump + 1..=after).contains(&over)
            && !is_target[branch + 1..=jump].contains(&true)
            && let Some(opposite) = ops[branch].opposite_branch(to)
        {
            (ops[branch], kept[jump]) = (opposite, false);
        }
    }
}

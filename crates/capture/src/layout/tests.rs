//! Runs the learner against a made-up kernel whose stack is never cleaned, so that it is full of
//! stale return addresses. The guest tests do the same with the real programs and unwinder.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;

use super::lesson::{Lesson, Slot, WORD};
use super::measure::{FrameRules, Link, Move, Unlearnable};
use super::table::{Table, TableFull};
use super::tree::Tree;
use crate::bpf::types::{check, edge, limit, peek, turn, turn_op};
use crate::bpf::{Mapping, Plain};

const STACK_WORDS: usize = 1024;
const STACK_BASE: u64 = 0xffff_c900_0001_0000;
const TEXT: u64 = 0xffff_ffff_8100_0000;

#[derive(Clone, Copy, Debug)]
struct Function {
    locals: usize,
    /// It grows its frame by a different amount on each call, and so keeps a frame pointer.
    variable: bool,
    /// It aligns the stack first, and pushes a copy of its return address.
    realigns: bool,
    saves_frame_register: bool,
}

struct Machine {
    functions: Vec<Function>,
    stack: Vec<u64>,
}

fn address(index: usize) -> u64 {
    STACK_BASE + index as u64 * WORD
}

impl Machine {
    /// Makes the calls, outermost first, and stops at a kprobe on the next function's entry.
    fn run(&mut self, chain: &[usize], growth: usize, depth: usize) -> Lesson {
        let (mut top, mut register) = (STACK_WORDS, 0);
        let mut frames = Vec::new();
        for (level, &id) in chain.iter().enumerate() {
            let function = self.functions[id];
            if level > 0 && function.realigns {
                let arguments = top + 1;
                top = (top & !3) - 3;
                let pushed = [address(arguments), register, self.stack[arguments - 1]];
                self.stack[top..top + 3].copy_from_slice(&pushed);
                register = address(top + 1);
                top -= function.locals;
            } else if level > 0 {
                if function.variable || function.saves_frame_register {
                    top -= 1;
                    self.stack[top] = register;
                    register = if function.variable { address(top) } else { 7 };
                }
                top -= function.locals + usize::from(function.variable) * growth;
            }
            top -= 1;
            self.stack[top] = TEXT + id as u64 * 0x40;
            frames.insert(0, self.stack[top]);
        }
        let slot = |index| Slot {
            address: address(index),
            value: self.stack[index],
        };
        Lesson {
            hook: 0,
            anchor: address(top),
            frame_register: register,
            slots: (top..STACK_WORDS).map(slot).collect(),
            task_start: 0,
            kept: frames.len().min(depth),
            cut: frames.len() > depth,
            frames,
            interrupt_entries: 0,
        }
    }
}

fn new_table() -> Tree {
    let mut tree = Tree::new(Table::new(Mapping::anonymous(Table::bytes(1))), true);
    tree.clear(1);
    tree
}

fn entry<T: Plain>(tree: &Tree, offset: usize) -> T {
    let words = (offset..offset + size_of::<T>()).step_by(8);
    let words = words.map(|at| tree.table.memory.u64(at).load(Relaxed));
    let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
    T::split_from(&bytes).unwrap().0
}

/// Reads the table as the BPF program does, and checks that windows give what direct loads do.
fn recall(tree: &Tree, lesson: &Lesson) -> Option<u32> {
    let load = |offset: usize| tree.table.memory.u64(offset).load(Relaxed);
    let read = |address| {
        lesson
            .index_of(address)
            .map_or(0, |at| lesson.slots[at].value)
    };
    let mut window = Vec::new();
    let mut look = |base: u64, peek: peek| {
        let start = base + u64::from(peek.offset) - u64::from(limit::OFFSET_BIAS.0);
        let address = start + u64::from(peek.offset_in_window);
        if peek.window_bytes > 0 {
            let end = start + u64::from(peek.window_bytes);
            window = (start..end).step_by(8).map(read).collect();
        }
        assert_eq!(
            window[usize::from(peek.offset_in_window) / 8],
            read(address)
        );
        read(address)
    };
    let root = load(Table::bytes(0));
    let mut run = (root >> 32 == 1).then_some(root as u32 as usize)?;
    let (mut base, mut earlier_base) = (lesson.anchor, lesson.anchor);
    while run != 0 {
        let mut checks = (0..=limit::MAX_RUN_CHECKS.0 as usize)
            .map(|index| entry::<check>(tree, run + index * size_of::<check>()));
        let last = checks.find(|it| it.peek.offset == 0 || look(base, it.peek) != it.word);
        let offset = last.expect("the run is too long").turn as usize;
        let turn = entry::<turn>(tree, offset);
        run = turn.run as usize;
        let pointer = match turn_op(turn.op.into()) {
            turn_op::TURN_COUNT => return Some(turn.counter),
            turn_op::TURN_END if (base + u64::from(turn.slot)).is_multiple_of(0x4000) => {
                return Some(turn.counter);
            }
            turn_op::TURN_JUMP | turn_op::TURN_END => continue,
            turn_op::TURN_FORK => {
                let word = look(base, turn.link);
                let place = (word as u32).wrapping_mul(turn.multiplier) >> 16 & turn.edge_mask;
                let edge = offset + size_of::<turn>() + place as usize * size_of::<edge>();
                if word == 0 || load(edge + offset_of!(edge, word)) != word {
                    return None;
                }
                run = load(edge + offset_of!(edge, run)) as usize;
                continue;
            }
            turn_op::TURN_REGISTER => lesson.frame_register,
            turn_op::TURN_EARLIER_LINK => look(earlier_base, turn.link),
            _ => look(base, turn.link),
        };
        lesson.index_of(pointer)?;
        (earlier_base, base) = (base, pointer);
    }
    None
}

fn function() -> impl Strategy<Value = Function> {
    let rarely = || prop::bool::weighted(0.15);
    let parts = (0..12usize, rarely(), rarely(), any::<bool>());
    parts.prop_map(
        |(locals, variable, realigns, saves_frame_register)| Function {
            locals,
            variable,
            realigns,
            saves_frame_register,
        },
    )
}

fn fixed(locals: usize) -> Function {
    Function {
        locals,
        variable: false,
        realigns: false,
        saves_frame_register: true,
    }
}

fn machine(functions: Vec<Function>) -> Machine {
    Machine {
        functions,
        stack: vec![0; STACK_WORDS],
    }
}

proptest! {
    #[test]
    fn a_recalled_stack_is_always_the_true_one(
        functions in prop::collection::vec(function(), 12),
        chains in prop::collection::vec(prop::collection::vec(1..12usize, 1..9), 1..12),
        calls in prop::collection::vec((any::<prop::sample::Index>(), 0..6usize), 200),
        depth in 1..10usize,
    ) {
        let (mut machine, mut rules, mut table) = (machine(functions), FrameRules::default(), new_table());
        let mut stacks = Vec::new();
        for (chain, growth) in &calls {
            // Function 0 is the entry code, at the top of every stack.
            let lesson = machine.run(&[&[0], &chain.get(&chains)[..]].concat(), *growth, depth);
            let stack = (lesson.frames[..lesson.kept].to_vec(), lesson.cut);
            if !stacks.contains(&stack) {
                stacks.push(stack.clone());
            }
            let id = stacks.iter().position(|known| *known == stack).unwrap() as u32;
            match recall(&table, &lesson) {
                Some(found) => {
                    prop_assert_eq!(found, id);
                }
                None => match rules.measure(&lesson) {
                    Ok(path) => table.insert(0, &path, id).unwrap(),
                    Err(Unlearnable::Unclear) => {}
                    Err(Unlearnable::Contradiction) => {
                        rules.forget_addresses();
                        table = new_table();
                    }
                },
            }
        }
    }
}

#[test]
fn one_lesson_covers_every_size_of_a_variable_frame() {
    let variable = Function {
        variable: true,
        ..fixed(2)
    };
    let realigning = Function {
        realigns: true,
        ..fixed(2)
    };
    let mut machine = machine(vec![fixed(0), variable, realigning, fixed(3)]);
    let mut table = new_table();
    let path = FrameRules::default().measure(&machine.run(&[0, 1, 2, 3], 0, 8));
    table.insert(0, &path.unwrap(), 5).unwrap();
    for growth in 0..64 {
        assert_eq!(
            recall(&table, &machine.run(&[0, 1, 2, 3], growth, 8)),
            Some(5)
        );
    }
}

#[test]
fn a_stale_copy_of_a_return_address_is_ruled_out_by_a_second_lesson() {
    let lesson = |stale: usize| {
        let mut lesson = machine(vec![fixed(0), fixed(2), fixed(4)]).run(&[0, 1, 2], 0, 8);
        lesson.slots[stale].value = lesson.frames[1];
        lesson
    };
    let mut rules = FrameRules::default();
    assert_eq!(rules.measure(&lesson(2)), Err(Unlearnable::Unclear));
    assert_eq!(rules.measure(&lesson(2)), Err(Unlearnable::Unclear));
    assert_eq!(rules.measure(&lesson(3)).unwrap()[1].0, Move::Fixed(48));
}

#[test]
fn a_frame_that_changes_size_with_no_frame_pointer_is_never_trusted_again() {
    let mut rules = FrameRules::default();
    let lesson = |locals| machine(vec![fixed(0), fixed(locals)]).run(&[0, 1], 0, 8);
    assert!(rules.measure(&lesson(2)).is_ok());
    assert_eq!(rules.measure(&lesson(4)), Err(Unlearnable::Contradiction));
    rules.forget_addresses();
    assert_eq!(rules.measure(&lesson(2)), Err(Unlearnable::Unclear));
}

#[test]
fn a_function_with_many_callers_keeps_them_all() {
    let mut machine = machine(vec![fixed(1); 150]);
    let (mut rules, mut table) = (FrameRules::default(), new_table());
    for caller in 1..150 {
        let path = rules.measure(&machine.run(&[0, caller], 0, 1)).unwrap();
        table.insert(0, &path, caller as u32).unwrap();
    }
    for caller in 1..150 {
        let lesson = machine.run(&[0, caller], 0, 1);
        assert_eq!(recall(&table, &lesson), Some(caller as u32));
    }
}

#[test]
fn stacks_that_part_at_any_depth_of_a_long_chain_are_all_recalled() {
    let mut machine = machine(vec![fixed(1); 60]);
    let (mut rules, mut table) = (FrameRules::default(), new_table());
    let whole: Vec<usize> = (0..50).collect();
    let chains = (1..50).flat_map(|at| {
        [
            [&[0, 55], &whole[at..]].concat(),
            [&[0], &whole[at..]].concat(),
        ]
    });
    let chains: Vec<_> = chains.collect();
    for (id, chain) in chains.iter().enumerate() {
        machine.stack.fill(0);
        let path = rules.measure(&machine.run(chain, 0, 127)).unwrap();
        table.insert(0, &path, id as u32).unwrap();
    }
    for (id, chain) in chains.iter().enumerate() {
        assert_eq!(recall(&table, &machine.run(chain, 0, 127)), Some(id as u32));
    }
}

#[test]
fn a_full_table_says_so() {
    let mut table = new_table();
    let full = (1..10_000).any(|id| {
        let path = [id / 100 + 1, id % 100 + 1].into_iter().chain(1..20);
        let path: Vec<_> = path.map(|word| (Move::Fixed(8), word)).collect();
        table.insert(0, &path, 0) == Err(TableFull)
    });
    assert!(full);
    assert!(table.table.is_due_for_reuse());
    table.clear(2);
    assert!(!table.table.is_due_for_reuse());
}

#[test]
fn a_new_generation_leaves_the_entries_that_a_walk_may_be_among() {
    let mut tree = new_table();
    tree.insert(0, &[(Move::Fixed(8), 7)], 0).unwrap();
    let run = tree.table.memory.u64(Table::bytes(0)).load(Relaxed) as u32 as usize;
    tree.clear(2);
    tree.insert(0, &[(Move::Fixed(8), 9)], 0).unwrap();
    assert_eq!(entry::<check>(&tree, run).word, 7);
}

#[test]
fn no_window_reaches_past_the_top_of_an_interrupt_stack() {
    let switch = Move::Link {
        links: vec![Link {
            offset: 8,
            before_jump: false,
        }],
        distance: 8,
        switches_stack: true,
    };
    let on_task_stack = [1, 2, 3, 4].map(|word| (Move::Fixed(16), word));
    let on_interrupt_stack = [(Move::Fixed(16), 1), (Move::Fixed(16), 5), (switch, 6)];
    let first_window = |tree: &Tree| {
        let root = tree.table.memory.u64(Table::bytes(0)).load(Relaxed);
        entry::<check>(tree, root as u32 as usize).peek.window_bytes
    };
    let mut tree = new_table();
    tree.insert(0, &on_task_stack, 0).unwrap();
    assert_eq!(first_window(&tree), 56);
    tree.insert(0, &on_interrupt_stack, 1).unwrap();
    assert_eq!(first_window(&tree), 24);
}

//! Timer samples beside a trace, of a program that has no frame pointers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use kflame_branch::flow::Kind;
use kflame_pt_encoder::programs::{NO_TAIL_CALLS, ROUNDS, stepped};
use kflame_pt_encoder::{Execution, KERNEL_TEXT, Layout, Sampling, Step, encode};

use crate::{folded, kflame};

const KERNEL_STACK: [&str; 3] = ["entry_SYSCALL_64", "do_syscall_64", "serve"];
/// The program's own. libc's have aliases, and make tail calls.
const FUNCTIONS: [&str; 6] = [
    "main",
    "one_round",
    "next_random",
    "insert",
    "add_up",
    "compare",
];

/// The calls under way after each number of instructions, by counting calls and returns.
fn true_chains(execution: &Execution, program: &Path) -> Vec<Vec<&'static str>> {
    let symbols = Command::new("nm").arg(program).output().unwrap().stdout;
    let symbols = String::from_utf8(symbols).unwrap();
    let entries = BTreeMap::from(FUNCTIONS.map(|name| {
        let line = symbols.lines().find(|it| it.ends_with(&format!(" {name}")));
        (u64::from_str_radix(&line.unwrap()[..16], 16).unwrap(), name)
    }));
    let (mut stack, mut chains) = (Vec::new(), vec![Vec::new()]);
    for step in (execution.phases.iter()).flat_map(|it| it.steps.values().flatten()) {
        if let Step::Ran {
            instruction, to, ..
        } = *step
        {
            match instruction.branch {
                Some(Kind::Call) => stack.push(entries.get(&to.unwrap()).copied()),
                Some(Kind::Return) => drop(stack.pop()),
                _ => {}
            }
            chains.push(stack.iter().flatten().copied().collect());
        }
    }
    chains
}

#[test]
fn each_sample_gets_its_user_chain_joined_to_its_kernel_stack() {
    let folder = tempfile::tempdir().unwrap();
    let [program, trace, kallsyms] =
        ["rounds", "trace", "kallsyms"].map(|it| folder.path().join(it));
    let (steps, _) = stepped(Path::new(ROUNDS), &NO_TAIL_CALLS, &program).unwrap();
    let execution = Execution::read(&steps).unwrap();
    let chains = true_chains(&execution, &program);
    let names = [&["_text"], &KERNEL_STACK[..], &["_etext"]].concat();
    let symbols = (KERNEL_TEXT..).step_by(0x100).zip(names);
    let symbols = symbols.map(|(address, name)| format!("{address:x} T {name}\n"));
    fs::write(kallsyms, String::from_iter(symbols)).unwrap();

    for cpus in [None, Some(2)] {
        let kernel_stack = [0x310, 0x210, 0x110].map(|it| KERNEL_TEXT + it).into();
        let layout = Layout {
            cpus,
            longest_slice: 200,
            sampling: Some(Sampling { kernel_stack }),
            ..Layout::default()
        };
        let mut expected = BTreeMap::new();
        for sample in encode(&execution, &layout, &trace).unwrap().samples {
            let kernel = KERNEL_STACK.iter().filter(|_| sample.is_in_kernel);
            let chain = chains[sample.after].iter().chain(kernel).copied();
            *expected.entry(Vec::from_iter(chain)).or_insert(0) += 1;
        }
        assert!(expected.contains_key(&[&["main", "one_round"][..], &KERNEL_STACK].concat()));
        assert!(expected.keys().any(|it| it.ends_with(&["insert"; 4])));

        let text = kflame("view --kallsyms kallsyms --metric samples -o -", &trace);
        let (mut cut, all) = (Vec::new(), expected.values().sum::<u64>());
        for (stack, count) in folded(&text) {
            let is_known = |name: &&str| FUNCTIONS.contains(name) || KERNEL_STACK.contains(name);
            let names = stack.split(';').map(|it| it.split(' ').next().unwrap());
            let chain = Vec::from_iter(names.filter(is_known));
            if stack.contains(";[gap];") {
                cut.extend(vec![chain; count as usize]);
            } else {
                let left = expected.get(&chain).and_then(|it| it.checked_sub(count));
                expected.insert(chain, left.unwrap_or_else(|| panic!("too many of {stack}")));
            }
        }
        // A task that stops twice at one address between two timestamps leaves a sample in doubt.
        // That one keeps the frames that both stops share.
        expected.retain(|_, left| *left > 0);
        assert_eq!(expected.values().sum::<u64>(), cut.len() as u64);
        assert!(cut.len() as u64 <= all / 50, "{cut:?}");
        for chain in cut {
            assert!(expected.keys().any(|it| it.ends_with(&chain)), "{chain:?}");
        }
    }
}

//! At each call of `checkpoint`, the stack machine has the DWARF unwinder's chain.

use kflame_branch::flow::Space;
use kflame_branch::follow::{Follower, Now, follow};
use kflame_branch::functions::Functions;
use kflame_branch::machine::{Call, How};

use crate::programs::Program;
use crate::replay;

/// The tid, the space and the stack at each call of `checkpoint`.
struct Checkpoints(Vec<(u32, Space, Vec<Call>)>);

/// A function, and the address at which it goes on.
type Frame = (String, u64);

impl Follower for Checkpoints {
    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        if name(&now.functions, &stack[stack.len() - 1]).contains("checkpoint") {
            self.0.push((now.task.tid, now.space, stack.into()));
        }
    }
}

fn name(functions: &Functions, call: &Call) -> String {
    functions.frame(call.function).name.to_string()
}

/// The callers of `checkpoint`, but for those that left by a tail call.
fn rebuilt(functions: &Functions, stack: &[Call]) -> Vec<Frame> {
    let calls = stack.windows(2).filter(|it| it[1].how != How::TailCalled);
    let frame = |it: &[Call]| {
        (
            name(functions, &it[0]),
            it[1].exit.map_or(0, |exit| exit.next),
        )
    };
    calls.map(frame).collect()
}

/// The same, from a line that `checkpoint` printed.
fn unwound(functions: &mut Functions, space: Space, line: &str) -> Vec<Frame> {
    let mut frames = Vec::new();
    for frame in line.split(' ').skip(2) {
        let fields = frame
            .split(',')
            .map(|it| u64::from_str_radix(it, 16).unwrap());
        let [address, was_interrupted] = Vec::from_iter(fields)[..] else {
            panic!("{line}");
        };
        if was_interrupted == 1 {
            // The handler's return address, in libc's trampoline, which has not run yet.
            frames.pop();
        }
        // A call can be the last instruction of its function.
        let within = address + was_interrupted - 1;
        let function = functions.locate(space, within).0;
        frames.push((functions.frame(function).name.to_string(), address));
    }
    frames.reverse();
    frames
}

/// Gives each checkpoint's whole chain, as `a;b;c`.
fn compare(source: &str, arguments: &[&str]) -> Vec<String> {
    let program = Program::build(source);
    let execution = program.step(arguments);
    assert!(
        execution.stepped.status.success(),
        "{:?}",
        execution.stepped
    );
    let replay = replay::checked(&execution.data, &execution.stepped);
    let mut now = Now::new(&replay.recording, replay.names);
    let mut points = Checkpoints(Vec::new());
    follow(&mut now, true, &mut points, &mut |_| {}).unwrap();
    let functions = &mut now.functions;
    let lines = Vec::from_iter(execution.output.lines());
    assert_eq!(points.0.len(), lines.len());
    let mut chains = Vec::new();
    for ((tid, space, stack), line) in points.0.into_iter().zip(lines) {
        assert!(line.starts_with(&format!("{tid} ")));
        let chain = Vec::from_iter(stack.iter().map(|it| name(functions, it))).join(";");
        let (rebuilt, unwound) = (rebuilt(functions, &stack), unwound(functions, space, line));
        assert!(
            rebuilt == unwound,
            "checkpoint {}: {chain}\nrebuilt {rebuilt:x?}\nunwound {unwound:x?}",
            chains.len()
        );
        chains.push(chain);
    }
    chains
}

#[test]
fn recursion() {
    let chains = compare("recursion.c", &[]);
    assert_eq!(chains.len(), 14);
    assert_eq!(chains[8].matches("descend;bounce").count(), 100);
}

#[test]
fn tail_calls() {
    let chains = compare("tail_calls.c", &[]);
    assert_eq!(chains.len(), 11);
    assert!(chains[0].ends_with(";main;first;second;leaf;checkpoint"));
    assert!(chains[1].ends_with(";main;is_even;leaf;checkpoint"));
}

#[test]
fn longjmp() {
    assert_eq!(compare("longjmp.c", &[]).len(), 8);
}

#[test]
fn exceptions() {
    assert_eq!(compare("exceptions.cc", &[]).len(), 8);
}

#[test]
fn signals() {
    assert_eq!(compare("signals.c", &[]).len(), 12);
}

#[test]
fn signals_at_any_instruction() {
    assert_eq!(compare("timer.c", &[]).len(), 30);
}

#[test]
fn threads() {
    assert_eq!(compare("threads.c", &[]).len(), 14);
}

#[test]
fn lazy_binding() {
    let chains = compare("lazy_binding.c", &[]);
    assert!(chains[0].contains(";main;sort;"), "{}", chains[0]);
    assert!(chains[chains.len() - 1].ends_with(";at_exit;checkpoint"));
}

#[test]
fn exec_after_vfork_and_from_a_thread() {
    assert_eq!(compare("behaviour.c", &["children"]).len(), 2);
}

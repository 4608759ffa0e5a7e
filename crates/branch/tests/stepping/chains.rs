//! At each call of `checkpoint`, the stack machine has the DWARF unwinder's chain.

use kflame_branch::flow::{Space, Task};
use kflame_branch::functions::Functions;
use kflame_branch::machine::{Call, How, Machine, Observer, Symbols, ThreadId};

use crate::programs::Program;
use crate::replay;

struct Checkpoints<'a> {
    functions: Functions<'a>,
    tid: u32,
    space: Space,
    seen: Vec<(u32, Space, Vec<Call>)>,
}

/// A function, and the address at which it goes on.
type Frame = (String, u64);

impl Observer for Checkpoints<'_> {
    fn symbols(&mut self) -> &mut dyn Symbols {
        &mut self.functions
    }

    fn thread(&mut self, _: ThreadId, task: Task, _: &[Call]) {
        self.tid = task.tid;
    }

    fn space(&mut self, space: Space) {
        self.space = space;
    }

    fn pushed(&mut self, stack: &[Call]) {
        if self.name(&stack[stack.len() - 1]).contains("checkpoint") {
            self.seen.push((self.tid, self.space, stack.into()));
        }
    }
}

impl Checkpoints<'_> {
    fn name(&self, call: &Call) -> String {
        self.functions.frame(call.function).name.to_string()
    }

    /// The callers of `checkpoint`, but for those that left by a tail call.
    fn rebuilt(&self, stack: &[Call]) -> Vec<Frame> {
        let calls = stack.windows(2).filter(|it| it[1].how != How::TailCalled);
        let frame = |it: &[Call]| (self.name(&it[0]), it[1].exit.map_or(0, |exit| exit.next));
        calls.map(frame).collect()
    }

    /// The same, from a line that `checkpoint` printed.
    fn unwound(&mut self, space: Space, line: &str) -> Vec<Frame> {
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
            let function = self.functions.locate(space, within).0;
            frames.push((self.functions.frame(function).name.to_string(), address));
        }
        frames.reverse();
        frames
    }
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
    let mut points = Checkpoints {
        functions: Functions::new(&replay.recording, replay.names),
        tid: 0,
        space: Space::default(),
        seen: Vec::new(),
    };
    Machine::new(true).take(&replay.events, &mut points);
    let lines = Vec::from_iter(execution.output.lines());
    assert_eq!(points.seen.len(), lines.len());
    let mut chains = Vec::new();
    for ((tid, space, stack), line) in std::mem::take(&mut points.seen).into_iter().zip(lines) {
        assert!(line.starts_with(&format!("{tid} ")));
        let chain = Vec::from_iter(stack.iter().map(|it| points.name(it))).join(";");
        let (rebuilt, unwound) = (points.rebuilt(&stack), points.unwound(space, line));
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

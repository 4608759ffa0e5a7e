//! Branches in, and stacks out. An address is written as a function and an offset.

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::flow::{Exit, Kind};
use crate::functions::role_of;

/// A function's number is in bits 16 and up of its addresses. Kernel names start with `k_`.
#[derive(Default)]
struct Watcher {
    names: Vec<String>,
    kernel: Vec<bool>,
    direct: Vec<u64>,
    stack: Vec<Call>,
    pushes: Vec<Call>,
    open: i64,
    gaps: usize,
}

impl Symbols for Watcher {
    fn place(&mut self, _: Space, address: u64) -> Place {
        let number = (address >> 16) as usize;
        Place {
            function: FunctionId(number as u32),
            is_entry: address & 0xffff == 0,
            is_kernel: self.kernel[number],
            role: role_of(&self.names[number]),
        }
    }

    fn is_direct(&mut self, _: Space, address: u64) -> bool {
        self.direct.contains(&address)
    }

    /// Calls at offsets from 0x100 are in a `try`, and land 0x100 further on.
    fn landing_pad(&mut self, _: Space, address: u64) -> Option<u64> {
        (address & 0x100 != 0).then_some(address + 0x100)
    }
}

impl Observer for Watcher {
    fn symbols(&mut self) -> &mut dyn Symbols {
        self
    }

    fn thread(&mut self, _: ThreadId, _: Task, stack: &[Call]) {
        self.stack = stack.to_vec();
    }

    fn pushed(&mut self, stack: &[Call]) {
        assert_eq!(stack.len(), self.stack.len() + 1);
        self.stack = stack.to_vec();
        self.pushes.extend(stack.last());
        self.open += 1;
    }

    fn popping(&mut self, stack: &[Call]) {
        assert_eq!(stack.len(), self.stack.len());
        self.stack.pop();
        self.open -= 1;
    }

    fn gap(&mut self, _: Gap) {
        self.gaps += 1;
    }
}

impl Watcher {
    fn address(&mut self, place: &str, is_kernel: bool) -> u64 {
        let (name, offset) = place.split_once('+').unwrap_or((place, "0"));
        let known = self.names.iter().position(|it| it == name);
        let number = known.unwrap_or_else(|| {
            self.names.push(name.into());
            self.kernel.push(is_kernel || name.starts_with("k_"));
            self.names.len() - 1
        });
        (number as u64) << 16 | u64::from_str_radix(offset.trim_start_matches("0x"), 16).unwrap()
    }

    /// A frame that was found has a `?`.
    fn text(&self) -> String {
        let frame = |it: &Call| {
            let mark = if matches!(it.how, How::Found { .. }) {
                "?"
            } else {
                ""
            };
            format!("{mark}{}", self.names[it.function.0 as usize])
        };
        Vec::from_iter(self.stack.iter().map(frame)).join(" ")
    }

    /// Every branch is one byte long.
    fn event(&mut self, words: &[&str]) -> Event {
        let mut exit = |kind: &str, from: &str| {
            let from = self.address(from, false);
            if kind == "goto" {
                self.direct.push(from);
            }
            let kind = match kind {
                "call" => Kind::Call,
                "ret" => Kind::Return,
                "jump" | "goto" => Kind::Jump,
                "syscall" => Kind::SystemCall,
                "irq" => Kind::Interrupt,
                _ => Kind::Resume,
            };
            let next = from + u64::from(kind != Kind::Interrupt);
            Exit { kind, from, next }
        };
        match *words {
            ["gap"] => Event::Gap(Gap::Overflow),
            ["task", tid, cpu] => task(tid.parse().unwrap(), cpu.parse().ok()),
            ["exec"] => Event::Space(Space {
                program: 9,
                time: 0,
            }),
            ["enter", to] => Event::Enter {
                to: self.address(to, false),
            },
            [kind, from] => Event::Leave(exit(kind, from)),
            [kind, from, to] => Event::Branch {
                exit: exit(kind, from),
                to: self.address(to, false),
            },
            _ => panic!("{words:?}"),
        }
    }
}

fn task(tid: u32, cpu: Option<u32>) -> Event {
    Event::Task(Task { pid: 1, tid, cpu })
}

/// A machine in which task 1 runs.
fn started(folds_thunks: bool) -> (Machine, Watcher) {
    let (mut machine, mut watcher) = (Machine::new(folds_thunks), Watcher::default());
    machine.take(&[task(1, None)], &mut watcher);
    (machine, watcher)
}

/// Each line is an event and, after a bar, the stack that it must leave.
#[track_caller]
fn check_with(folds_thunks: bool, script: &str) {
    let (mut machine, mut watcher) = started(folds_thunks);
    for line in script.lines() {
        let (event, stack) = line.split_once('|').unwrap();
        let event = watcher.event(&Vec::from_iter(event.split_whitespace()));
        machine.take(&[event], &mut watcher);
        assert_eq!(watcher.text(), stack.trim(), "after `{}`", line.trim());
    }
    machine.finish(&mut watcher);
    assert_eq!(watcher.open, 0);
}

#[track_caller]
fn check(script: &str) {
    check_with(true, script);
}

#[test]
fn callers_are_found_as_calls_return() {
    check(
        "enter f+5             | ?f
         call f+6 f            | ?f f
         ret f+9 f+7           | ?f
         ret f+9 f+7           | ?f
         ret f+9 main+3        | ?main
         gap                   |
         enter g+2             | ?g",
    );
}

#[test]
fn tail_calls_end_together_and_loops_of_them_do_not_grow() {
    check(
        "call main+1 even      | ?main even
         jump even+4 odd       | ?main even odd
         jump odd+4 even       | ?main even
         goto even+5 even.cold+3 | ?main even even.cold
         goto even.cold+5 even+8 | ?main even
         goto even+9 copy+7    | ?main even copy
         ret copy+9 main+2     | ?main",
    );
}

#[test]
fn each_turn_of_a_loop_of_tail_calls_is_an_entry() {
    let (mut machine, mut watcher) = started(true);
    let call = watcher.event(&["call", "main+1", "even"]);
    let turn = [["jump", "even+4", "odd"], ["jump", "odd+4", "even"]].map(|it| watcher.event(&it));
    machine.take(&[call], &mut watcher);
    machine.take(&turn.repeat(50), &mut watcher);
    let entries = |name: &str| {
        let is_it = |it: &&Call| watcher.names[it.function.0 as usize] == name;
        watcher.pushes.iter().filter(is_it).count()
    };
    assert_eq!((entries("even"), entries("odd"), watcher.open), (51, 50, 2));
}

#[test]
fn unnamed_kernel_code_is_not_taken_for_a_signal_handler() {
    let (mut machine, mut watcher) = started(true);
    watcher.address("[unknown]", true);
    let events = [
        ["enter", "[unknown]+3"],
        ["irq", "[unknown]+4"],
        ["enter", "[unknown]+9"],
    ];
    let events = events.map(|it| watcher.event(&it));
    machine.take(&events, &mut watcher);
    assert_eq!(watcher.text(), "?[unknown]");
}

#[test]
fn a_call_into_the_same_function_is_no_frame() {
    check(
        "call main+1 f         | ?main f
         call f+1 f+2          | ?main f
         call f+3 f+9          | ?main f
         ret f+a f+4           | ?main f
         ret f+5 main+2        | ?main",
    );
}

#[test]
fn longjmp_goes_to_the_frame_that_called_setjmp() {
    check(
        "call main+1 f         | ?main f
         call f+1 _setjmp      | ?main f _setjmp
         ret _setjmp+4 f+2     | ?main f
         call f+5 f            | ?main f f
         call f+7 longjmp      | ?main f f longjmp
         jump longjmp+3 f+2    | ?main f
         call f+8 throw        | ?main f throw
         ret throw+3 main+9    | ?main
         call main+a swap      | ?main swap
         jump swap+3 other+6   | ?other",
    );
}

#[test]
fn an_exception_lands_in_the_frame_whose_call_has_that_landing_pad() {
    check(
        "call main+1 f         | ?main f
         call f+101 f          | ?main f f
         call f+101 f          | ?main f f f
         call f+102 f          | ?main f f f f
         call f+7 throw        | ?main f f f f throw
         jump throw+3 f+201    | ?main f f",
    );
}

#[test]
fn thunks_fold_into_their_targets_even_when_interrupted() {
    check(
        "call main+1 __x86_indirect_thunk_rax                          | ?main
         call __x86_indirect_thunk_rax __x86_indirect_thunk_rax+7      | ?main
         irq __x86_indirect_thunk_rax+7 k_timer                        | ?main k_timer
         resume k_timer+9 __x86_indirect_thunk_rax+7                   | ?main
         ret __x86_indirect_thunk_rax+8 f                              | ?main f
         goto f+3 __x86_indirect_thunk_rax                             | ?main f
         ret __x86_indirect_thunk_rax+8 g                              | ?main f g
         goto g+3 srso_return_thunk                                    | ?main f g
         call srso_return_thunk srso_safe_ret                          | ?main f g
         ret srso_safe_ret+5 main+2                                    | ?main
         goto main+5 __x86_return_thunk                                | ?main
         ret __x86_return_thunk start+4                                | ?start",
    );
}

#[test]
fn thunks_can_be_kept() {
    check_with(
        false,
        "call main+1 __x86_indirect_thunk_rax                     | ?main __x86_indirect_thunk_rax
         call __x86_indirect_thunk_rax __x86_indirect_thunk_rax+7 | ?main __x86_indirect_thunk_rax
         ret __x86_indirect_thunk_rax+8 f                         | ?main __x86_indirect_thunk_rax f
         ret f+2 main+2                                           | ?main",
    );
}

#[test]
fn signals_nest_and_end_with_their_system_call() {
    check(
        "call main+1 read      | ?main read
         syscall read+2        | ?main read
         enter first           | ?main read first
         jump first+3 kill     | ?main read first kill
         syscall kill+2        | ?main read first kill
         enter second          | ?main read first kill second
         ret second+1 restore  | ?main read first kill restore
         syscall restore+1     | ?main read first kill restore
         enter kill+3          | ?main read first kill
         ret kill+4 restore    | ?main read restore
         syscall restore+1 k_entry | ?main read restore k_entry
         resume k_entry+9 read+2   | ?main read
         irq read+4            | ?main read
         enter first           | ?main read first
         jump first+5 main+7   | ?main",
    );
}

#[test]
fn interrupts_nest_in_the_kernel() {
    check(
        "syscall main+1 k_entry    | ?main k_entry
         call k_entry+1 k_copy     | ?main k_entry k_copy
         resume k_copy+1 k_copy+2  | ?main k_entry k_copy
         irq k_copy+3 k_fault      | ?main k_entry k_copy k_fault
         resume k_fault+5 k_copy+9 | ?main k_entry k_copy
         ret k_copy+a k_tracer     | ?main k_entry k_copy k_tracer
         jump k_tracer+4 k_entry+2 | ?main k_entry
         exec                      | ?main k_entry
         resume k_entry+9 start    | ?start",
    );
}

#[test]
fn a_trace_of_the_kernel_alone_starts_afresh_at_each_entry() {
    check(
        "enter k_work+3            | ?k_work
         ret k_work+4 k_entry+2    | ?k_entry
         resume k_entry+9          |
         enter k_fault             | k_fault",
    );
}

#[test]
fn stacks_follow_tasks_and_each_cpu_idles_alone() {
    check(
        "task 7 0              |
         call main+1 f         | ?main f
         task 0 0              |
         call k_idle+1 k_halt  | ?k_idle k_halt
         task 0 1              |
         task 7 1              | ?main f
         ret f+2 main+2        | ?main
         task 0 0              | ?k_idle k_halt",
    );
}

/// Feeds a branch stream as `perf script` prints it, and gives the stack after each line.
fn replay(name: &str) -> Option<(Watcher, Vec<String>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/branch-text");
    let Ok(text) = std::fs::read_to_string(folder.join(name)) else {
        assert!(std::env::var_os("CI").is_none(), "{name} is missing");
        eprintln!("skipped: {} is missing", folder.display());
        return None;
    };
    let (mut machine, mut watcher) = started(true);
    let lines = text.lines().map(|it| Vec::from_iter(it.split_whitespace()));
    let lines: Vec<Vec<&str>> = lines.filter(|it| !it.is_empty()).collect();
    let side =
        |watcher: &mut Watcher, words: &[&str]| watcher.address(words[1], words[0].len() == 16);
    let mut stacks = Vec::new();
    for (index, words) in lines.iter().enumerate() {
        let event = match words.iter().position(|&it| it == "=>") {
            None => Event::Gap(Gap::Overflow),
            Some(arrow) if words[4] == "tr" => Event::Enter {
                to: side(&mut watcher, &words[arrow + 1..]),
            },
            Some(arrow) => {
                let from = side(&mut watcher, &words[5..]);
                // The text gives no lengths. A call's is that at which some return lands.
                let targets = lines[index..]
                    .iter()
                    .filter(|it| it.get(4) == Some(&"return"));
                let mut targets = targets.map(|it| side(&mut watcher, &it[9..]));
                let next = targets.find(|it| (2..8).contains(&it.wrapping_sub(from)));
                let kind = match words[4] {
                    "call" => Kind::Call,
                    "return" => Kind::Return,
                    "iret" => Kind::Resume,
                    _ => Kind::Jump,
                };
                if words[4] == "jcc" || words[arrow + 1].len() == 16 {
                    watcher.direct.push(from);
                }
                let next = next.unwrap_or(from + 5);
                Event::Branch {
                    exit: Exit { kind, from, next },
                    to: side(&mut watcher, &words[arrow + 1..]),
                }
            }
        };
        machine.take(&[event], &mut watcher);
        stacks.push(watcher.text());
    }
    Some((watcher, stacks))
}

#[test]
fn a_real_page_fault_after_an_overflow() {
    let Some((watcher, stacks)) = replay("page_fault.perf") else {
        return;
    };
    let calls = watcher.pushes.iter().filter(|it| it.how == How::Called);
    assert_eq!((calls.count(), watcher.gaps), (131, 1));
    assert_eq!(
        stacks[..3],
        ["?call_destructors _fini", "", "?asm_exc_page_fault"]
    );
    let deep = "?asm_exc_page_fault exc_page_fault do_user_addr_fault find_vma vmacache_find";
    assert!(stacks.iter().any(|it| it == deep));
    assert_eq!(
        stacks[stacks.len() - 2..],
        ["?_fini", "?_dl_catch_exception"]
    );
}

#[test]
fn a_real_switch_of_go_stacks() {
    let Some((_, stacks)) = replay("simple_gogo.perf") else {
        return;
    };
    let inside = stacks.iter().rposition(|it| it.ends_with(" gogo")).unwrap();
    assert!(stacks[inside].contains("runtime.mcall runtime.park_m runtime.schedule"));
    assert_eq!(stacks[inside + 1], "?runtime.chanrecv runtime.gopark");
    assert_eq!(stacks.last().unwrap(), "?runtime.gcenable");
}

#[test]
fn a_real_decode_error_keeps_no_frame_from_before_it() {
    let Some((watcher, stacks)) = replay("btree_rebalance_decode_error.perf") else {
        return;
    };
    assert_eq!(watcher.gaps, 2);
    let after = &stacks[stacks.iter().position(String::is_empty).unwrap()..];
    assert!(after.iter().all(|it| !it.contains("delete_order")));
    let tail_calls = "?merge_tracking_child_edge __rust_dealloc __rdl_dealloc cfree@GLIBC_2.2.5";
    assert!(after.iter().any(|it| it == tail_calls));
}

const NAMES: [&str; 8] = [
    "f",
    "g",
    "f.cold",
    "[unknown]",
    "k_a",
    "k_b",
    "__x86_return_thunk",
    "__x86_indirect_thunk_rax",
];
const KINDS: [&str; 7] = ["call", "ret", "jump", "goto", "syscall", "irq", "resume"];

proptest! {
    #[test]
    fn any_flow_pushes_only_functions_that_it_reached(
        steps in prop::collection::vec((0..10_usize, 0..8_usize, 0..8_usize, 0..3_u8), 0..200),
    ) {
        let (mut machine, mut watcher) = started(true);
        for (kind, from, to, offset) in steps {
            let (source, target) = (format!("{}+1", NAMES[from]), format!("{}+{offset}", NAMES[to]));
            let event = match kind {
                7 => watcher.event(&["enter", &target]),
                8 => watcher.event(&[KINDS[to % 7], &source]),
                9 => watcher.event(&[["gap", "exec"][to % 2]]),
                _ => watcher.event(&[KINDS[kind], &source, &target]),
            };
            watcher.pushes.clear();
            machine.take(&[event], &mut watcher);
            for call in &watcher.pushes {
                let name = &*watcher.names[call.function.0 as usize];
                prop_assert!(name == NAMES[from] || name == NAMES[to]);
            }
        }
        machine.finish(&mut watcher);
        prop_assert_eq!(watcher.open, 0);
    }
}

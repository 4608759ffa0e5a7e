//! function_graph logs: a kernel's own, and those of made-up schedules whose calls are known.

use std::collections::BTreeMap;

use kflame_profile::{CallCost, Profile};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{contents, folded_of, metric_of, open, refusal};

/// One recording of the test driver, printed with the default options and with all the others.
const PLAIN: &str = include_str!("../fixtures/function-graph.txt");
const WITH_TASKS: &str = include_str!("../fixtures/function-graph-proc.txt");

fn cost<'a>(profile: &'a Profile, function: &str) -> &'a CallCost {
    let found = profile.call_costs.iter().find(|it| it.function == function);
    found.expect(function)
}

#[test]
fn tasks_that_migrate_unnamed_are_followed_as_if_named() {
    let [plain, mut named] = [PLAIN, WITH_TASKS].map(open);
    assert_eq!([plain.warnings, named.warnings], [[""; 0]; 2]);
    assert_eq!(named.profile.duration.as_micros(), 6_441_327 - 6_408_381);
    named.profile.duration = Default::default();
    assert_eq!(contents(&plain.profile), contents(&named.profile));

    let calls = metric_of(&plain.profile, "calls").replace(" [kflame_test]", "");
    assert!(calls.contains("\nkft_write;kft_run_sleep;kft_sleeper;kft_leaf 6\n"));
    assert!(calls.contains(";kflame_test::rust::caller 1\n"), "{calls}");
    let recursive = cost(&plain.profile, "kft_recurse [kflame_test]");
    assert_eq!(
        [
            recursive.calls,
            recursive.total,
            recursive.own,
            recursive.sum
        ],
        [3, 39_254, 39_254 - 2064, 15_058 + 22_482 + 39_254]
    );
}

#[test]
fn every_option_leaves_the_calls_as_they_are() {
    let trace_cmd = "cpus=2
  Web worker-7  [001] d..1.  5.000001: funcgraph_entry:                   |  f() { (0)
  Web worker-7  [001] d..1.  5.000002: sched_waking:         comm=a|b pid=3
  Web worker-7     0d..1.    5.000002: funcgraph_entry:      + 12.000 us  |    g(); (1)
  Web worker-7  [001] d..1.  5.000003: funcgraph_exit:       $ 1234567 us |  } /* f */ (0)\n";
    let results = " 1)               |  f(a=0x1) { /* <-h+0x4/0x9 */
 1)   ==========> |
 1) + 12.000 us   |    g(); /* <-f+0x1/0x2 ret=-22 */
 1)   <========== |
 1) $ 1234567 us  |  } /* f ret=0x0 */\n";
    let old_results = "  7 us |  1)  |  f() {
  8 us |  1) 12.000 us |    g(); /* = 0x0 */
  9 us |  1) 1234567 us |  } /* f = -22 */\n";
    let prefixed = |prefix: &str| -> String {
        (results.lines().map(|it| format!("{prefix}{it}\r\n"))).collect()
    };
    let pasted = format!("root@board:~# cat trace\n{}root@board:~#", prefixed("> > "));
    let dumped = prefixed("[  12.345678] ");
    for log in [trace_cmd, results, old_results, &pasted, &dumped] {
        let opened = open(log);
        assert_eq!(opened.warnings, [""; 0], "{log}");
        assert_eq!(
            folded_of(&opened.profile),
            "f 1234555000\nf;g 12000\n",
            "{log}"
        );
    }
    let untimed = open(" 0) f() {\n 0)   0xffffffffc0001000();\n 0) }\n").profile;
    assert_eq!(folded_of(&untimed), "f 1\nf;[unknown] 1\n");
    assert!(untimed.call_costs.is_empty());
}

#[test]
fn calls_at_a_cut_end_or_a_loss_get_no_made_up_time() {
    let opened = open(
        " 0)   1.000 us    |    a();
 0) ! 900.000 us  |  } /* early */
 0)               |  f() {
 0)   2.000 us    |    b();
CPU:0 [LOST 12 EVENTS]
 0)   3.000 us    |    c();
 0) ! 800.000 us  |  }
 0)               |  late() {
 0)   4.000 us    |    d();
 0)   5.0",
    );
    let profile = &opened.profile;
    assert_eq!(
        folded_of(profile),
        "a 1000\nc 3000\nf;b 2000\nlate;d 4000\n"
    );
    let late = cost(profile, "late");
    assert_eq!(
        [late.calls, late.total, late.histogram.count()],
        [1, 4000, 0]
    );
    assert_eq!(profile.accounting.gaps, 1);
    let said = opened.warnings.concat();
    for words in [
        "lost 12 events",
        "2 calls whose entry",
        "2 calls whose return",
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn logs_that_would_mislead_are_refused() {
    for (log, cause) in [
        ("# tracer: function_graph\n#\n", "no calls"),
        (" 0) ! 900.000 us  |    } /* f */\n", "tracing_thresh"),
        (
            "0) | f() {\n0) 1.0 us | g();\n0) 2.0 us | }\n",
            "indentation",
        ),
        ("99999) 1.0 us |  g();\n", "8,192 CPUs"),
    ] {
        assert!(refusal(log).contains(cause), "{}", refusal(log));
    }
}

#[derive(Clone, Copy, Debug)]
enum Style {
    Plain,
    Proc,
    TraceCmd,
}

/// A kernel that runs the given moves, and prints them.
#[derive(Default)]
struct Kernel {
    log: String,
    /// Each stack's own time and calls.
    truth: BTreeMap<String, [u64; 2]>,
    last_pids: BTreeMap<u8, u8>,
    /// Each task's calls, with their callees' time.
    stacks: BTreeMap<u8, Vec<(String, u64)>>,
}

impl Kernel {
    fn print(&mut self, style: Style, cpu: u8, pid: u8, time: Option<u64>, body: &str) {
        let last = self.last_pids.insert(cpu, pid).filter(|&it| it != pid);
        if let (Some(last), Style::Plain | Style::Proc) = (last, style) {
            let rule = "-".repeat(42);
            self.log += &format!(" {rule}\n {cpu})  a b-{last}  =>  a b-{pid}\n {rule}\n\n");
        }
        let start = match style {
            Style::Plain => format!(" {cpu}) "),
            Style::Proc => format!("  1.000001 |   {cpu})  a b-{pid}  | "),
            Style::TraceCmd => format!("  a b-{pid} [00{cpu}] 1.000001: funcgraph_entry: "),
        };
        let time = time.map_or(String::new(), |it| {
            format!("{}.{:03} us", it / 1000, it % 1000)
        });
        let indent = "  ".repeat(self.stacks[&pid].len());
        self.log += &format!("{start}  {time:<12}|  {indent}{body}\n");
    }

    /// Moves below 3 enter a function, the next 3 call one as a leaf, and the rest return.
    fn run(&mut self, style: Style, cpu: u8, pid: u8, action: u8, own: u64) {
        let stack = self.stacks.entry(pid).or_default();
        let name = format!("f{}", action % 3);
        let ((name, in_callees), body) = match action {
            ..3 => {
                self.print(style, cpu, pid, None, &format!("{name}() {{"));
                return self.stacks.get_mut(&pid).unwrap().push((name, 0));
            }
            3..6 => ((name.clone(), 0), name + "();"),
            _ if stack.is_empty() => return,
            _ => (stack.pop().unwrap(), "}".into()),
        };
        let path: String = stack.iter().map(|it| it.0.clone() + ";").collect();
        let sums = self.truth.entry(path + &name).or_default();
        *sums = [sums[0] + own, sums[1] + 1];
        if let Some(caller) = stack.last_mut() {
            caller.1 += own + in_callees;
        }
        self.print(style, cpu, pid, Some(own + in_callees), &body);
    }

    fn folded(&self, column: usize) -> String {
        let line = |(stack, sums): (&String, &[u64; 2])| format!("{stack} {}\n", sums[column]);
        self.truth.iter().map(line).collect()
    }
}

prop_compose! {
    fn schedule()(tasks in 1..5_u8)(
        tasks in Just(tasks),
        style in prop::sample::select(&[Style::Plain, Style::Proc, Style::TraceCmd][..]),
        moves in vec((0..3_u8, 1..=tasks, 0..9_u8, 1..5000_u64), 0..60),
    ) -> (String, [String; 2]) {
        let mut kernel = Kernel::default();
        kernel.run(style, 0, 1, 3, 1);
        for (cpu, pid, action, own) in moves {
            kernel.run(style, cpu, pid, action, own);
        }
        for pid in 1..=tasks {
            (0..60).for_each(|_| kernel.run(style, pid % 3, pid, 8, 1));
        }
        // Several tasks can be told apart only if each CPU names its own at some point.
        for cpu in (0..3).filter(|_| tasks > 1) {
            kernel.run(style, cpu, 9, 3, 1);
        }
        let truth = [0, 1].map(|it| kernel.folded(it));
        (kernel.log, truth)
    }
}

proptest! {
    #[test]
    fn any_schedule_gives_its_calls((log, truth) in schedule()) {
        let opened = open(&log);
        prop_assert_eq!(&opened.warnings, &[""; 0]);
        let profile = &opened.profile;
        prop_assert_eq!(["wall", "calls"].map(|it| metric_of(profile, it)), truth);
        let own: u64 = profile.call_costs.iter().map(|it| it.own).sum();
        prop_assert_eq!(own, profile.total(0));
    }

    #[test]
    fn a_cut_log_counts_each_entry_in_it((log, _) in schedule(), ends: [Index; 2]) {
        let lines: Vec<&str> = log.lines().collect();
        let [a, b] = ends.map(|it| it.index(lines.len()));
        let part = lines[a.min(b)..=a.max(b)].join("\n");
        let entries = part.matches("()").count() as u64;
        match kflame_formats::read(part.as_bytes()) {
            Ok(opened) => prop_assert_eq!(opened.profile.accounting.counted, entries),
            Err(error) => prop_assert_eq!(entries, 0, "{}", error),
        }
    }
}

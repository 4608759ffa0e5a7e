//! A guest's kernel, as QEMU logged it. It runs a BPF program 201 times, is interrupted by a timer,
//! switches to another task and back, and idles. xtask/src/logged has the workload.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kflame_branch::flow::Gap;
use kflame_pt_encoder::Decoded;
use kflame_pt_encoder::logged::{self, BpfCode};
use serde_json::Value;

use crate::kflame;

const RUNS: usize = 201;
const LOOKUP: &str = "__htab_map_lookup_elem";

/// The folder stays, for looking into a failure.
fn encode(name: &str, bpf_code: BpfCode) -> (PathBuf, Decoded) {
    let logged = std::env::var_os("KFLAME_LOGGED").expect("xtask sets KFLAME_LOGGED");
    let out = Path::new(&logged).join(name);
    let truth = logged::encode(logged.as_ref(), bpf_code, &out).unwrap();
    (out, truth)
}

static TRACE: LazyLock<(PathBuf, Decoded)> =
    LazyLock::new(|| encode("encoded", BpfCode::OnlyInKcore));

fn json(arguments: &str) -> Vec<Value> {
    let text = kflame(arguments, &TRACE.0);
    let lines = text.lines().map(|it| serde_json::from_str(it).unwrap());
    lines.collect()
}

/// As the kernel itself named it.
fn program() -> String {
    let kallsyms = std::fs::read_to_string(TRACE.0.join("kcore_dir/kallsyms")).unwrap();
    let mut words = kallsyms.split_whitespace();
    let name = words.find(|it| it.starts_with("bpf_prog_") && it.ends_with("_look_up"));
    name.unwrap().into()
}

/// Each call, with its callers before it.
fn chains(arguments: &str) -> Vec<Vec<String>> {
    let mut stacks: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    let mut chains = Vec::new();
    for call in json(arguments) {
        let stack = stacks.entry(call["tid"].as_u64().unwrap()).or_default();
        stack.resize(call["depth"].as_u64().unwrap() as usize, "?".into());
        stack.push(call["function"].as_str().unwrap_or("?").into());
        chains.push(stack.clone());
    }
    chains
}

fn ending_in<'a>(chains: &'a [Vec<String>], function: &str) -> Vec<&'a [String]> {
    let chosen = chains.iter().filter(|it| it[it.len() - 1] == function);
    chosen.map(Vec::as_slice).collect()
}

#[test]
#[ignore = "`cargo xtask test --only logged` boots its guest"]
fn kflame_and_perf_find_the_instructions_that_each_task_ran() {
    let (path, truth) = &encode("with-programs", BpfCode::AlsoInPerfData);
    assert!(truth.spans.len() >= 3 && truth.spans.contains_key(&0));
    for (who, decoded) in [
        ("perf", Decoded::by_perf(path)),
        ("kflame", Decoded::by_kflame(path)),
        ("kflame, from kcore", Decoded::by_kflame(&TRACE.0)),
    ] {
        if let Some(difference) = decoded.unwrap().difference_from(truth) {
            panic!("{who}: {difference}");
        }
    }
}

#[test]
#[ignore = "`cargo xtask test --only logged` boots its guest"]
fn the_kernel_calls_the_program_which_calls_the_lookup() {
    let (chains, program) = (chains("branches calls --json"), program());
    let lookups = ending_in(&chains, LOOKUP);
    assert_eq!(lookups.len(), RUNS);
    for chain in lookups {
        assert_eq!(chain[0], "entry_SYSCALL_64");
        let innermost = ["bpf_prog_test_run_skb", "bpf_test_run", &program, LOOKUP];
        assert_eq!(chain[chain.len() - 4..], innermost);
    }
    let thunk = chains.iter().flatten().find(|it| it.contains("thunk"));
    assert_eq!(thunk, None);
    let unfolded = kflame("branches calls --thunks", &TRACE.0);
    assert!(unfolded.contains("__x86_indirect_thunk_") && unfolded.contains("_return_thunk"));
}

#[test]
#[ignore = "`cargo xtask test --only logged` boots its guest"]
fn interrupts_and_switches_leave_each_stack_whole() {
    let chains = chains("branches calls --json");
    let passes = |chain: &[String], function: &str| chain.iter().any(|it| it == function);
    let timers = ending_in(&chains, "hrtimer_interrupt");
    assert!(
        timers.iter().any(|it| passes(it, "bpf_test_run")),
        "{timers:?}"
    );
    assert!(
        timers
            .iter()
            .all(|it| passes(it, "asm_sysvec_apic_timer_interrupt"))
    );
    // These run just after the workload is switched back in.
    let resumed = ending_in(&chains, "finish_task_switch.isra.0");
    let woken = resumed
        .iter()
        .find(|it| passes(it, "do_nanosleep"))
        .unwrap();
    assert_eq!(woken[0], "entry_SYSCALL_64");
    assert_eq!(
        woken[woken.len() - 4..][..3],
        ["do_nanosleep", "schedule", "__schedule"]
    );
}

#[test]
#[ignore = "`cargo xtask test --only logged` boots its guest"]
fn the_programs_prologue_is_disassembled() {
    let (instructions, program) = (json("branches insns --json"), program());
    let is_own = |it: &&Value| {
        it["symbol"]
            .as_str()
            .is_some_and(|it| it.starts_with(&program))
    };
    let words =
        |it: &Value| Vec::from_iter(it["text"].as_str().unwrap().split_whitespace()).join(" ");
    let own: Vec<String> = instructions.iter().filter(is_own).map(words).collect();
    let prologue = ["push %rbp", "mov %rsp,%rbp"];
    let start = own.windows(2).position(|it| it == prologue);
    assert!(start.is_some_and(|it| it <= 3), "{:?}", own.get(..8));
    assert_eq!(own.windows(2).filter(|it| *it == prologue).count(), RUNS);
}

#[test]
#[ignore = "`cargo xtask test --only logged` boots its guest"]
fn a_program_that_is_newer_than_the_saved_code_is_missing() {
    let (path, _) = encode("loaded-later", BpfCode::LoadedLater);
    let gaps = Decoded::by_kflame(&path).unwrap().gaps;
    assert!(
        matches!(gaps[..], [Gap::MissingCode { .. }, ..]),
        "{gaps:?}"
    );
}

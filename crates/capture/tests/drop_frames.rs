//! Which frames the BPF programs drop, tried on the host. drop_frames.c has the notation.

use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;

const PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/drop_frames");

fn kept(rules: &str, frames: &str) -> String {
    static IS_BUILT: LazyLock<bool> = LazyLock::new(|| {
        let mut compiler = Command::new("clang");
        compiler.args([
            "-Wall",
            "-Werror",
            "-Ibpf",
            "tests/drop_frames.c",
            "-o",
            PROGRAM,
        ]);
        compiler.status().unwrap().success()
    });
    assert!(*IS_BUILT);
    let mut program = Command::new(PROGRAM);
    let output = program.arg(rules).args(frames.split_whitespace()).output();
    String::from_utf8(output.unwrap().stdout)
        .unwrap()
        .trim()
        .into()
}

#[test]
fn the_probes_own_frames_go() {
    let fentry = "k:kflame t:trampoline e:hooked@ p:caller p:root";
    assert_eq!(kept("", fentry), "caller root");
    let tracepoint = "k:kflame g:bpf_trace_run2 g:__traceiter_x p:fires p:root";
    assert_eq!(kept("", tracepoint), "fires root");
}

#[test]
fn another_tracers_trampoline_goes_with_the_second_copy_of_its_function() {
    let frames = "p:callee p:traced t:trampoline e:traced p:root";
    assert_eq!(kept("c", frames), "callee traced root");
    // Where functions jump to trampolines there is no second copy, so this is a real caller.
    let frames = "p:callee p:traced t:trampoline e:early_caller p:root";
    assert_eq!(kept("cj", frames), "callee traced early_caller root");
}

#[test]
fn a_probe_that_was_interrupted_or_preempted_goes_with_its_helpers() {
    let probe = "p:htab_lookup k:kflame g:fprobe_handler u:0x e:hooked p:root";
    let interrupted = format!("p:handler i:asm_irq {probe}");
    assert_eq!(kept("c", &interrupted), "handler asm_irq hooked root");
    let preempted = format!("p:schedule r:preempt_schedule {probe}");
    assert_eq!(
        kept("c", &preempted),
        "schedule preempt_schedule hooked root"
    );
}

#[test]
fn frame_pointers_can_skip_the_guard_of_an_unnamed_trampoline() {
    let frames = "p:handler i:asm_irq p:helper u:0x p:root";
    assert_eq!(kept("cf", frames), "handler asm_irq root");
    assert_eq!(kept("c", frames), "handler asm_irq helper 0x root");
}

#[test]
fn a_call_by_kflames_program_is_marked_and_another_program_is_a_caller() {
    assert_eq!(kept("c", "p:helper k:kflame p:root"), "root (own call)");
    let frames = "p:helper b:firewall g:bpf_trace_run2 p:root";
    assert_eq!(kept("c", frames), "helper firewall bpf_trace_run2 root");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn nothing_is_made_up_and_no_frame_of_kflames_stays(
        rules in "c?f?j?",
        classes in "[ppeirlgbktu]{0,12}",
    ) {
        let frames = classes.chars().enumerate().map(|(at, class)| format!("{class}:{at} "));
        let kept = kept(&rules, &frames.collect::<String>());
        let places: Vec<usize> = kept.split(' ').filter_map(|it| it.parse().ok()).collect();
        prop_assert!(places.is_sorted_by(|a, b| a < b));
        prop_assert!(places.iter().all(|&at| !b"kt".contains(&classes.as_bytes()[at])));
    }
}

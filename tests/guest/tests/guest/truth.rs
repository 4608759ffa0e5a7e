//! The judges agree with each other, with no kflame involved.

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{bpf, guest_only, kernel, load};

#[test]
fn ftrace_sees_the_drivers_documented_stacks() {
    guest_only!();
    let driver = Driver::load();
    let commands = [
        "chain 2",
        "recurse 3 2",
        "sleep 4 100",
        "timer 5",
        "irq 6",
        "work 7",
        "frames 16 4",
    ];
    let truth = driver.truth(|| {
        driver.run_all(&commands);
        driver.run("spread 30 20");
    });
    for (function, stack, count) in [
        ("kft_run_chain", CHAIN, 2),
        (
            "kft_recurse",
            "kft_run_recurse;kft_recurse;kft_recurse;kft_leaf",
            3,
        ),
        (
            "kft_sleeper",
            "kft_write;kft_run_sleep;kft_sleeper;kft_leaf",
            4,
        ),
        ("call_timer_fn", "kft_in_timer;kft_leaf", 5),
        ("irq_work_run", "kft_in_irq;kft_leaf", 6),
        ("worker_thread", "kft_in_work;kft_leaf", 7),
        (
            "kft_frames_odd",
            "kft_frames_odd;kft_variable;kft_realigned;kft_leaf",
            8,
        ),
    ] {
        let found = truth.through(function).cut(stack.split(';').count());
        assert_eq!(
            found,
            driver::stacks(&[(stack, count)]),
            "through {function} in {truth:#?}"
        );
    }
    assert_eq!(
        truth.through("kft_run_spread").cut(9),
        driver::spread_stacks(30, 20)
    );
}

#[test]
fn tpm_traffic_takes_four_paths() {
    guest_only!(Tpm);
    let ftrace = Ftrace::functions(&["tpm_transmit"]);
    load::tpm(1).unwrap();
    let truth = ftrace.stop();
    for caller in [
        "pcr_value_show",
        "tpm_common_write",
        "tpm_dev_async_work",
        "rng_dev_read",
    ] {
        assert!(
            truth.through(caller).total() > 0,
            "no {caller} in {truth:#?}"
        );
    }
}

#[test]
fn a_tracepoints_truth_starts_at_its_function() {
    guest_only!();
    let ftrace = Ftrace::tracepoint("net/net_dev_queue");
    load::udp(3).unwrap();
    let truth = ftrace.stop().through("udp_sendmsg").cut(1);
    assert_eq!(Vec::from_iter(truth.iter()), [("__dev_queue_xmit", 3)]);
}

#[test]
fn a_bpf_program_calls_its_helper() {
    guest_only!();
    let ftrace = Ftrace::functions(&[bpf::HELPER]);
    bpf::run_once("caller", 3).unwrap();
    let truth = ftrace.stop();
    assert_eq!(
        truth.through("bpf_prog_test_run_skb").total(),
        3,
        "{truth:#?}"
    );
}

#[test]
fn other_tracers_come_and_go() {
    guest_only!();
    for attach in [Tracer::function_graph, Tracer::kprobes] {
        let tracer = attach(&["putname"]);
        assert!(kernel::hooked_functions().contains("putname"));
        drop(tracer);
        assert!(!kernel::hooked_functions().contains("putname"));
    }
}

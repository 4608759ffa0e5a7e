//! Every stack is checked against the kernel's unwinder, while all that can disturb one goes on.

use std::thread;

use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{crowd, guest_only, kernel, load};

use super::trial::{Trial, tell};

const HOOKED: &str = "kmem_cache_free kfree ktime_get try_to_wake_up kft_leaf \
    mutex_unlock up_read up_write dput fput handle_mm_fault __local_bh_enable_ip";
const DISTURBED: [&str; 3] = ["udp_recvmsg", "kft_chain_middle", "kft_variable"];

#[test]
#[ignore = "`remembered::other_tracers_cause_no_mismatch` is its short form"]
fn every_stack_of_a_mixed_load() {
    guest_only!();
    let callers = format!("callers {HOOKED} tp:sched:sched_switch -n 127");
    audit(&callers, Trial::begin(90));
}

#[test]
#[ignore = "`remembered::every_command_agrees_with_the_kernels_unwinder` is its short form"]
fn every_sample_of_a_mixed_load() {
    guest_only!();
    let mut trial = Trial::begin(30);
    // `sample` takes kernel memory for each new stack, until its table is full.
    trial.checks_memory = false;
    audit("sample", trial);
}

fn audit(command: &str, mut trial: Trial) {
    trial.fewest_rounds = 3;
    let runs = Timers::start([format!("{command} --audit 1")]);
    // 6.18's fprobe_return warns if function_graph comes and goes on other functions than kprobe-multi's.
    let graph_is_safe = !kernel::release().starts_with("6.18.");
    trial.repeat(&[], |round| {
        let _tracer = match round % 3 {
            1 if graph_is_safe => Some(Tracer::function_graph(&DISTURBED)),
            0 => None,
            _ => Some(Tracer::kprobes(&DISTURBED)),
        };
        trial.driver.visit(['a', 'b'][round as usize % 2], 40);
        crowd::run(5, || trial.driver.run("irq"));
        thread::scope(|scope| {
            scope.spawn(|| (0..10).for_each(|_| load::mixed(2).unwrap()));
            for command in ["chain 1000", "frames 1000 8", "spread 1600 400"].repeat(20) {
                trial.driver.run(command);
            }
        });
    });
    for run in runs.stop() {
        let [hits, audited] = ["hits", "audited"].map(|it| run.stat(it));
        tell(&format!("{hits} hits, {audited} audited"));
        assert_eq!(run.stat("audit_mismatches"), 0, "{run}");
        assert!(audited > hits / 2, "{run}");
    }
    trial.end();
}

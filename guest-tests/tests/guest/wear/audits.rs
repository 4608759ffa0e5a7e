//! Every stack is checked against the kernel's unwinder, while all that can disturb one goes on.

use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{crowd, guest_only, load};

use super::trial::{Trial, tell};

const HOOKED: &str = "kmem_cache_free kfree ktime_get try_to_wake_up kft_leaf";
const DISTURBED: [&str; 4] = [
    "vfs_write",
    "do_sys_openat2",
    "udp_recvmsg",
    "kft_chain_middle",
];

#[test]
#[ignore = "`remembered::other_tracers_cause_no_mismatch` is its short form"]
fn every_stack_of_a_mixed_load() {
    guest_only!();
    let trial = Trial::begin(90);
    let callers = format!("callers {HOOKED} tp:sched:sched_switch -n 127");
    let runs = Timers::start([&callers, "sample"].map(|it| format!("{it} --audit 1")));
    trial.repeat(&[], |round| {
        let tracer = [Tracer::function_graph, Tracer::kprobes].get(round as usize % 3);
        let _tracer = tracer.map(|attach| attach(&DISTURBED));
        trial.driver.visit(['a', 'b'][round as usize % 2], 40);
        load::mixed(2).unwrap();
        crowd::run(10, || {
            for command in ["chain 100", "frames 50 8", "spread 400 400", "irq"] {
                trial.driver.run(command);
            }
        });
    });
    for run in runs.stop() {
        let [hits, audited] = ["hits", "audited"].map(|it| run.books(it));
        tell(&format!("{hits} hits, {audited} audited"));
        assert_eq!(run.books("audit_mismatches"), 0, "{run}");
        assert!(audited > hits / 2, "{run}");
    }
    trial.end();
}

//! Lockdown cannot be undone, so this module runs after all the others.

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::{guest_only, kernel, kflame};

use crate::messages::assert_refuses;

const LOCKDOWN: &str = "/sys/kernel/security/lockdown";

#[test]
fn integrity_allows_tracing_and_confidentiality_is_explained() {
    guest_only!();
    Driver::load();
    kernel::write(LOCKDOWN, "integrity");
    let report = kflame::profile("kft_leaf -n 5", &driver::script("chain 5"));
    report.assert_stacks(&driver::stacks(&[(CHAIN, 5)]));

    kernel::write(LOCKDOWN, "confidentiality");
    assert_refuses("kft_leaf", &["lockdown", "confidentiality"]);
    let doctor = kflame::run("doctor");
    assert!(doctor.stdout.contains("confidentiality"), "{doctor}");
}

//! A page of a real capture. A guest has no network device and is too slow for a browser, so
//! `cargo xtask test` opens what this leaves in `$KFLAME_OUT` with crates/views/browser/captured.js.

use std::{env, fs};

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::{guest_only, kernel, kflame};
use serde_json::json;

#[test]
fn a_capture_is_saved_for_the_browser() {
    guest_only!();
    let driver = Driver::load();
    let (out, release) = (
        env::var("KFLAME_OUT").unwrap(),
        kernel::read("/proc/sys/kernel/osrelease"),
    );
    let folder = format!("{out}/pages/{}", release.trim());
    fs::create_dir_all(&folder).unwrap();

    let before = driver.leaf_calls();
    let args = format!(
        "callers kft_leaf --inlines always --interval 100ms -o {folder}/run.html -o {folder}/run.pb.gz"
    );
    let script = [driver::script("chain 7"), driver::script("chain 300")].join("; sleep 1; ");
    kflame::run_with_lines(&args, &script).assert_exit(0);
    let calls = driver.leaf_calls() - before;
    assert_eq!(calls, 307);
    let truth = json!({"calls": calls, "chain": driver::CHAIN});
    fs::write(format!("{folder}/truth.json"), truth.to_string()).unwrap();
}

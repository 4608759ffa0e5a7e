//! What stands in kflame's way is reported with its cause and its fix.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kernel::{self, Setting};
use kflame_guest_tests::kflame::{self, Watcher, callers, run, run_under};
use kflame_guest_tests::process::Finished;
use kflame_guest_tests::report::Report;

/// The run failed before it attached, and its message holds each of `phrases`.
#[track_caller]
fn assert_refused(run: &Finished, phrases: &[&str]) {
    run.assert_exit(1)
        .assert_says(&["error: "])
        .assert_says(phrases);
    assert!(
        !run.stderr.lines().any(|line| line.starts_with("attached")),
        "{run}"
    );
    assert_eq!(run.stdout, "", "{run}");
}

/// `callers ARGS` is refused.
#[track_caller]
pub fn assert_refuses(args: &str, phrases: &[&str]) {
    assert_refused(&run(&format!("callers {args} -d 1")), phrases);
}

#[test]
fn not_root() {
    guest_only!();
    let nobody = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ];
    assert_refused(
        &run_under(&nobody, "callers vfs_read -d 1", &[]),
        &["root", "sudo"],
    );
}

#[test]
fn hidden_addresses_choose_rows_and_give_the_same_stacks() {
    guest_only!();
    let driver = Driver::load();
    let _hidden = Setting::sysctl("kernel/kptr_restrict", "2");
    let watchers = Watcher::start_all(["kft_leaf", "kft_leaf --transport counts"]);
    let truth = driver.truth(|| driver.run_all(&["chain 5", "work 6"]));
    for (report, transport) in Watcher::stop_all(watchers).iter().zip(["rows", "counts"]) {
        report.assert_stacks(&truth);
        assert_eq!(report.summary.transport, transport, "{report}");
        report.run.assert_says(&["kptr_restrict"]);
    }
}

#[test]
fn no_btf() {
    guest_only!();
    let hide = r#"mount -t tmpfs none /sys/kernel/btf && exec "$@""#;
    let wrapper = ["unshare", "--mount", "sh", "-c", hide, "sh"];
    let run = run_under(&wrapper, "callers vfs_read -d 1", &[]);
    assert_refused(&run, &["CONFIG_DEBUG_INFO_BTF"]);
}

/// Kprobes still attach in this state, and then never fire.
#[test]
fn no_function_hooks_but_tracepoints_work() {
    guest_only!();
    let switch = "/proc/sys/kernel/ftrace_enabled";
    if std::fs::write(switch, "0").is_err_and(|it| it.raw_os_error() == Some(libc::EOPNOTSUPP)) {
        return kflame_guest_tests::note(
            "does not apply: this kernel's ftrace cannot be turned off",
        );
    }
    let _off = Setting::file(switch, "0", "1");
    assert_refuses("vfs_read", &["ftrace_enabled", "tracepoint"]);
    let doctor = run("doctor");
    assert!(doctor.stdout.contains("ftrace_enabled"), "{doctor}");

    let report = kflame::profile("tp:net_dev_queue", "kflame-load udp 5");
    assert_eq!(report.stacks.through("udp_sendmsg").total(), 5, "{report}");
}

#[test]
fn a_backend_that_the_kernel_lacks() {
    guest_only!();
    for backend in ["fentry", "kprobe-multi"] {
        if !kernel::backends().contains(&backend) {
            assert_refuses(&format!("vfs_read --backend {backend}"), &[backend]);
        }
    }
}

#[test]
fn a_misspelt_name_gets_the_closest() {
    guest_only!();
    assert_refuses("vfs_wirte", &["vfs_wirte", "vfs_write", "kflame list"]);
    assert_refuses("tp:net_dev_qeue", &["net_dev_qeue", "net_dev_queue"]);
}

#[test]
fn an_inlined_function() {
    guest_only!(Tpm);
    assert_eq!(
        kernel::find_symbol("tpm_try_transmit"),
        None,
        "this kernel did not inline it"
    );
    assert_refuses("tpm_try_transmit", &["tpm_try_transmit", "inline"]);
}

#[test]
fn an_unwritable_output_is_found_before_attaching() {
    guest_only!();
    for (flag, path) in [
        ("-o", "/no/such/folder/out.svg"),
        ("--summary", "/proc/summary.json"),
    ] {
        assert_refuses(&format!("vfs_read {flag} {path}"), &[path]);
    }
}

/// Loopback traffic passes the tracepoint of this name, and never the function.
#[test]
fn no_hits_points_to_a_similar_name() {
    guest_only!();
    let report = kflame::profile("netif_receive_skb", "kflame-load udp 5");
    assert_eq!(report.summary.hits, 0, "{report}");
    report.run.assert_says(&["no hits", "tp:"]);
}

#[test]
fn a_timed_run_with_no_hits_succeeds() {
    guest_only!();
    Driver::load();
    let run = run(&callers("kft_leaf -d 200ms"));
    run.assert_exit(0).assert_says(&["no hits"]);
    assert_eq!(Report::read(run).summary.hits, 0);
}

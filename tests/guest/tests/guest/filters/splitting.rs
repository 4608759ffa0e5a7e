//! `--by`.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::load::{self, GET_RANDOM, READ_CLOCK};
use kflame_guest_tests::stacks::Stacks;

const COMMAND_CODE: &str = "be32(*(u32 *)(buf + 6))";

#[test]
fn tpm_commands_are_split_by_their_code() {
    guest_only!(Tpm);
    let watchers = Watcher::for_each_transport(&format!("tpm_transmit --by '{COMMAND_CODE}'"));
    let mut expected = Vec::new();
    for (command, code, count) in [(&GET_RANDOM[..], 0x17b, 5), (&READ_CLOCK[..], 0x181, 3)] {
        let ftrace = Ftrace::functions(&["tpm_transmit"]);
        (0..count).for_each(|_| load::tpm_command(command, 0).unwrap());
        let truth = ftrace.stop().through("tpm_common_write");
        assert_eq!(truth.total(), count);
        let split = |(stack, count)| (format!("{COMMAND_CODE}={code};{stack}"), count);
        expected.extend(truth.iter().map(split));
    }
    let expected = Stacks::from_iter(expected);
    for report in Watcher::stop_all(watchers) {
        // The hwrng thread sends commands of its own.
        report.assert_same(&report.stacks.through("tpm_common_write"), &expected);
    }
}

#[test]
fn a_remembered_stack_is_still_split() {
    guest_only!();
    let driver = Driver::load();
    let mut watcher = Watcher::start("kft_typed -n 2 --by round%3 --interval 100ms");
    for batch in 1..=3 {
        driver.run("typed 3000");
        watcher.wait_for_total(3000 * batch);
    }
    let report = watcher.stop();
    let stack = driver::in_module("kft_run_typed;kft_typed");
    let split = |value| (format!("round%3={value};{stack}"), 3000);
    report.assert_stacks(&(0..3).map(split).collect());
    assert!(report.summary.remembered > 4500, "{report}");
}

#[test]
fn a_string_cannot_break_the_folded_format() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_leaf -n 1 --by $comm");
    driver.run_as("plain", 0, "chain 2");
    driver.run_as("plain", 1, "chain 3");
    driver.run_as("a;b\n\x1b 7", 0, "chain 4");
    let report = watcher.stop();
    let stacks = &report.stacks;
    assert_eq!(stacks.through("$comm=plain").total(), 5, "{stacks:?}");
    let [(awkward, 4), (_, 5)] = Vec::from_iter(stacks.iter())[..] else {
        panic!("{stacks:?} from {report}");
    };
    assert_eq!(awkward.split(';').count(), 2, "{awkward:?}");
    assert!(!awkward.contains(char::is_control), "{awkward:?}");
}

#[test]
fn a_pointer_is_refused() {
    guest_only!();
    let run = kflame::run("callers __netif_receive_skb --by skb->dev -d 1");
    assert!(!run.status.success(), "{run}");
    run.assert_says(&["skb->dev", "pointer"]);
}

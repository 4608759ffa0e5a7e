//! A real driver, built into the kernel.

use kflame_guest_tests::load::{self, GET_RANDOM, READ_CLOCK};
use kflame_guest_tests::{guest_only, timing};

use super::from;

const COMMAND_CODE: &str = "be32(*(u32 *)(buf + 6))";

#[test]
fn the_tpm_driver_sleeps_under_tpm_transmit() {
    guest_only!(Tpm);
    // The emulated TPM often answers before the driver would sleep, so it takes many commands.
    let timed = timing::measure("driver tpm --metric sleep", || load::tpm(150).unwrap());
    let sleeps = from("tpm_transmit", &timed.stacks);
    assert!(sleeps.total() > 0, "no sleep from {timed}");
    for (stack, _) in sleeps.iter() {
        assert!(stack.ends_with("schedule"), "sleep at {stack}");
    }
    for caller in ["tpm_common_write", "tpm_dev_async_work"] {
        let beneath = timed.stacks.through(caller).through("tpm_transmit");
        assert!(beneath.total() > 0, "no sleep under {caller} from {timed}");
    }
}

#[test]
fn by_gives_a_row_for_each_tpm_command() {
    guest_only!(Tpm);
    let args =
        format!("cost tpm_transmit --json --by '{COMMAND_CODE}' --where '$comm != \"hwrng\"'");
    let commands = [(&GET_RANDOM[..], 0x17b, 5), (&READ_CLOCK[..], 0x181, 3)];
    let timed = timing::measure(&args, || {
        for (command, _, count) in commands {
            (0..count).for_each(|_| load::tpm_command(command, 0).unwrap());
        }
    });
    let rows = timed.rows("tpm_transmit", "wall");
    for (_, code, count) in commands {
        let is_for_code = |by: &str| by.rsplit('=').next() == Some(&code.to_string());
        let row = rows
            .iter()
            .find(|row| row.by.as_deref().is_some_and(is_for_code));
        let row = row.unwrap_or_else(|| panic!("no row for command {code} from {timed}"));
        assert_eq!(row.calls, count, "calls of command {code} from {timed}");
        assert!(row.total > 0.0, "no time for command {code} from {timed}");
    }
}

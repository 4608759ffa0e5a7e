//! `cargo xtask demo`: who calls `tpm_transmit`, in a guest with an emulated TPM.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::guest::Guest;
use crate::kernel::{self, Kernel};
use crate::{cargo, packages, paths};

const PROFILE: &str = "kflame callers tpm_transmit -n 8 -o tpm.svg -o tpm.folded";
const TOP_STACKS: usize = 6;

/// Four ways into the driver. The bytes are a TPM2_GetRandom command that asks for 8 bytes.
const TRAFFIC: &str = r#"
for round in 1 2 3 4 5; do
    cat /sys/class/tpm/tpm0/pcr-sha256/[0-7]
    dd if=/dev/hwrng bs=64 count=4 status=none
    exec 3<>/dev/tpm0
    for command in 1 2 3; do
        printf '\200\001\000\000\000\014\000\000\001\173\000\010' >&3
        dd bs=4096 count=1 status=none <&3
    done
    exec 3>&-
    tpm2_getrandom --tcti device:/dev/tpmrm0 --hex 16
done >/dev/null
"#;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value = kernel::DEFAULT, help = kernel::CHOICES)]
    kernel: String,
}

pub fn run(args: Args) -> Result<()> {
    packages::require(&[packages::BUILD, packages::BOOT, packages::TPM_TOOLS])?;
    let kernel = Kernel::get(&args.kernel)?;
    let programs = cargo::build(&[])?;
    let out = tempfile::tempdir_in(paths::cache()?)?;
    let mut guest = Guest::new(&kernel, &programs);
    guest.out = out.path().to_owned();
    guest.timeout = Some(Duration::from_secs(300));

    eprintln!("booting Linux {} with a TPM 2.0, to run", kernel.release);
    eprintln!("    {PROFILE}");
    eprintln!("during PCR reads in sysfs, /dev/hwrng reads, /dev/tpm0 writes and tpm2_getrandom");
    let script = format!(r#"cd "$KFLAME_OUT" && exec {PROFILE} -- sh -ec "$0""#);
    guest.run_checked("the demo", &["sh", "-c", &script, TRAFFIC])?;

    let picture = paths::checkout().join("tpm.svg");
    fs::copy(out.path().join("tpm.svg"), &picture)
        .with_context(|| format!("cannot write {}", picture.display()))?;
    let mut stdout = io::stdout();
    print_top_stacks(
        &fs::read_to_string(out.path().join("tpm.folded"))?,
        &mut stdout,
    )?;
    writeln!(stdout, "\nOpen {} in a browser.", picture.display())?;
    Ok(())
}

fn print_top_stacks(folded: &str, to: &mut impl Write) -> Result<()> {
    let mut stacks: Vec<(&str, u64)> = folded
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .filter_map(|(stack, count)| Some((stack, count.parse().ok()?)))
        .collect();
    ensure!(!stacks.is_empty(), "kflame saw no call of tpm_transmit");
    stacks.sort_by_key(|&(_, count)| Reverse(count));
    let total: u64 = stacks.iter().map(|(_, count)| count).sum();
    writeln!(
        to,
        "\n{total} calls by {} stacks. The most frequent:",
        stacks.len()
    )?;
    for (stack, count) in stacks.iter().take(TOP_STACKS) {
        let share = 100.0 * *count as f64 / total as f64;
        let frames: Vec<_> = stack.rsplit(';').collect();
        writeln!(
            to,
            "\n{count:>5} {share:>3.0}%  {}",
            frames.join("\n              ")
        )?;
    }
    Ok(())
}

//! `cargo xtask soak`

use std::time::Duration;

use anyhow::Result;

use crate::arch::Processor;
use crate::guest::Guest;
use crate::kernel::{self, Kernel};
use crate::{cargo, packages, testdriver};

/// Runs each endurance test of the program `$0` whose name contains `$1`.
const IN_GUEST: &str = r#"
all=$("$0" --list soak:: | sed -n 's/: test$//p')
if ! chosen=$(echo "$all" | grep -F -e "$1"); then
    printf 'no scenario matches `%s`; there are:\n%s\n' "$1" "$all" >&2
    exit 2
fi
exec "$0" --test-threads=1 --include-ignored --exact $chosen
"#;

/// For a guest that hangs. It allows for the default lengths, and for `--duration` many times over.
const PATIENCE: Duration = Duration::from_secs(40 * 60);
const MOST_SCENARIOS: u32 = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    processor: Processor,
    #[arg(long, default_value = kernel::DEFAULT, help = kernel::CHOICES)]
    kernel: String,
    /// Seconds for each scenario [default: 600 at the highest hit rate, 30 to 90 for the others]
    #[arg(long, short, value_name = "S")]
    duration: Option<u32>,
    /// Fixes the random moments at which signals are sent
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Run only the scenarios whose names contain this
    filter: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    packages::require(&[
        packages::BUILD,
        packages::BOOT,
        packages::MODULES,
        packages::GUEST_TOOLS,
        packages::PERF,
    ])?;
    let kernel = Kernel::get_for(args.processor.arch, &args.kernel)?;
    let programs = cargo::build_for(kernel.arch, &["--test", "guest"])?;
    let tests = cargo::guest_test_program(&programs)?;
    let mut guest = Guest::new(&kernel, &programs);
    guest.model = args.processor.model()?;
    guest.test_modules = testdriver::build(&kernel)?;
    let length = Duration::from_secs(args.duration.unwrap_or(0).into());
    guest.timeout = Some(PATIENCE + length * MOST_SCENARIOS);

    let seed = format!("KFLAME_SOAK_SEED={}", args.seed);
    let seconds = args.duration.map(|it| format!("KFLAME_SOAK_SECONDS={it}"));
    let filter = args.filter.as_deref().unwrap_or_default();
    let mut command = vec!["env", "KFLAME_GUEST=1", &seed];
    command.extend(seconds.as_deref());
    command.extend(["sh", "-c", IN_GUEST, tests, filter]);
    guest.run_checked("the soak", &command)
}

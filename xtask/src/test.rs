//! `cargo xtask test`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::arch::Processor;
use crate::guest::{DeferInterrupts, Guest};
use crate::kernel::{self, Kernel};
use crate::process::{self, Run};
use crate::share::Share;
use crate::{cargo, logged, packages, page, paths, testdriver};

const GUEST_TIMEOUT: Duration = Duration::from_secs(40 * 60);

/// Runs the tests of the program `$0` that match `$1`, and that the awk program `$3` picks.
/// Lockdown cannot be undone, so its tests come last.
const IN_GUEST: &str = r#"
export KFLAME_GUEST=1
"$0" --list "$1" | sed -n 's/: test$//p' | busybox awk "$3" >/run/chosen
[ -s /run/chosen ] || { echo "no guest test matches \`$1\`" >&2; exit "$2"; }
status=0
if first=$(grep -v lockdown:: /run/chosen); then
    "$0" --test-threads=1 --exact $first || status=$?
fi
if last=$(grep lockdown:: /run/chosen); then
    "$0" --test-threads=1 --exact $last || status=$?
fi
exit $status
"#;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    processor: Processor,
    /// 6.1, 6.12, or the path of a kernel image or build tree; repeatable
    #[arg(long, default_values = kernel::SERIES)]
    kernel: Vec<String>,
    /// Run one part alone
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Run every guest test on every kernel, with random user addresses; otherwise most run on one
    #[arg(long)]
    thorough: bool,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Lint,
    Unit,
    Guest,
    Logged,
}

pub fn run(mut args: Args) -> Result<()> {
    let (arch, model) = (args.processor.arch, args.processor.model()?);
    if !arch.is_host() {
        ensure!(
            *args.only.get_or_insert(Part::Guest) == Part::Guest,
            "only the guest tests run on {}\n  leave out --only or --arch",
            arch.debian
        );
    }
    let wanted = |part| args.only.is_none_or(|only| only == part);
    let mut needs = vec![packages::BUILD];
    if wanted(Part::Lint) {
        needs.extend([packages::LINT, packages::NODE]);
    }
    if wanted(Part::Unit) {
        // The filter tests make their BTF with pahole.
        needs.push(packages::MODULES);
        needs.push(packages::PPROF);
        needs.push(packages::LLVM);
        needs.push(packages::PERF);
        needs.push(packages::TMUX);
        needs.extend([packages::NODE, packages::CHROMIUM]);
    }
    if wanted(Part::Guest) {
        needs.extend([packages::BOOT, packages::MODULES]);
        // Other guests bring their own.
        if arch.is_host() {
            needs.extend([packages::TPM_TOOLS, packages::PEERS, packages::GUEST_TOOLS]);
        }
    }
    if wanted(Part::Logged) {
        needs.extend([packages::BOOT, packages::PERF]);
    }
    let mut phases = Phases::default();
    if phases.run("set-up", || packages::require(&needs)).is_none() {
        return phases.report();
    }
    if wanted(Part::Lint) {
        phases.run("rustfmt", rustfmt);
        phases.run("clang-format", clang_format);
        phases.run("eslint and tsc", page::lint);
        phases.run("clippy", clippy);
    }
    if wanted(Part::Unit) {
        phases.run("unit tests", || unit_tests(args.filter.as_deref()));
    }
    if wanted(Part::Guest)
        && let Some(programs) = phases.run("release build", || {
            cargo::build_for(arch, &["--test", "guest"])
        })
    {
        let prepare = |choice: &String| {
            phases.run(&format!("kernel and driver, {choice}"), || {
                let kernel = Kernel::get_for(arch, choice)?;
                Ok((choice.clone(), testdriver::build(&kernel)?, kernel))
            })
        };
        let kernels: Vec<_> = args.kernel.iter().filter_map(prepare).collect();
        phases.run("guest tests", || {
            all_guest_tests(&kernels, &programs, model, &args)
        });
        // Debian's 6.1 finds no instruction counter there.
        let newest = kernels.iter().find(|it| it.0 == kernel::DEFAULT);
        if let Some((_, modules, kernel)) = newest
            && !arch.is_host()
        {
            let mut guest = Guest::new(kernel, &programs);
            (guest.test_modules, guest.model) = (modules.clone(), model);
            phases.run("counted instructions", || {
                icount_tests(guest, &programs, args.filter.as_deref())
            });
        }
    }
    if wanted(Part::Logged) && (args.filter.is_none() || args.only.is_some()) {
        let record = || logged::record(&Kernel::get(kernel::DEFAULT)?);
        if let Some(folder) = phases.run("logged guest", record) {
            phases.run("its branch trace", || logged::test(&folder));
        }
    }
    phases.report()
}

fn rustfmt() -> Result<()> {
    cargo::command().args(["fmt", "--all", "--check"]).run()
}

fn clang_format() -> Result<()> {
    let mut git = process::command("git");
    git.args(["ls-files", "-z", "*.c", "*.cc", "*.h"]);
    let files = git.current_dir(paths::checkout()).read()?;
    ensure!(!files.is_empty(), "git lists no C files");
    process::command("clang-format")
        .args(["--dry-run", "--Werror"])
        .args(files.split_terminator('\0'))
        .current_dir(paths::checkout())
        .run()
}

fn clippy() -> Result<()> {
    cargo::command()
        .args(["clippy", "--workspace", "--all-targets"])
        .args(["--", "-D", "warnings"])
        .run()
}

fn unit_tests(filter: Option<&str>) -> Result<()> {
    page::install_tools()?;
    cargo::command()
        .args(["test", "--no-fail-fast", "--workspace"])
        .args(["--exclude", cargo::GUEST_TESTS])
        .args(filter)
        .run()
}

/// A guest uses one core, so they all run at once. Only the first is shown as it goes.
fn all_guest_tests(
    kernels: &[(String, Vec<PathBuf>, Kernel)],
    programs: &[PathBuf],
    model: &'static str,
    args: &Args,
) -> Result<()> {
    let _interrupts = DeferInterrupts::new();
    let logs = tempfile::tempdir()?;
    let mut failed = Vec::new();
    std::thread::scope(|scope| {
        let mut runs = Vec::new();
        for (index, (choice, modules, kernel)) in kernels.iter().enumerate() {
            let log = (index > 0).then(|| logs.path().join(index.to_string()));
            let mut guest = Guest::new(kernel, programs);
            guest.test_modules = modules.clone();
            guest.model = model;
            guest.quick = !args.thorough;
            guest.log = log.clone();
            let guests = kernels.len();
            // 6.1 has no fentry on arm64, so a test that was dealt to it alone might never run.
            let covers_for_others = !args.processor.arch.is_host() && choice != kernel::SERIES[0];
            let runs_all = args.thorough || covers_for_others;
            guest.timeout = Some(GUEST_TIMEOUT * if runs_all { 2 } else { 1 });
            let share = match runs_all || args.filter.is_some() {
                true => Share::ALL,
                false => Share { index, guests },
            };
            runs.push((
                choice,
                log,
                scope.spawn(move || guest_tests(&guest, programs, share, args)),
            ));
        }
        for (choice, log, run) in runs {
            eprintln!("-- {choice}");
            let result = run
                .join()
                .unwrap_or_else(|_| Err(anyhow!("xtask panicked")));
            let held_back = log.and_then(|log| std::fs::read(log).ok());
            print!(
                "{}",
                String::from_utf8_lossy(&held_back.unwrap_or_default())
            );
            if let Err(error) = result {
                failed.push(format!("on {choice}, {error:#}"));
            }
        }
    });
    ensure!(failed.is_empty(), "{}", failed.join("; "));
    Ok(())
}

fn guest_tests(guest: &Guest, programs: &[PathBuf], share: Share, args: &Args) -> Result<()> {
    let tests = cargo::guest_test_program(programs)?;
    // A filter may be meant for the unit tests, unless those were left out.
    let may_match_none = args.filter.is_some() && args.only.is_none();
    let status_if_none = if may_match_none { "0" } else { "1" };
    let filter = args.filter.as_deref().unwrap_or_default();
    let status = guest.run(&[
        "sh",
        "-c",
        IN_GUEST,
        tests,
        filter,
        status_if_none,
        &share.picker(),
    ])?;
    ensure!(status == 0, "the guest tests failed (exit status {status})");
    Ok(())
}

/// The emulated PMU counts instructions only under `-icount`, which leaves the other tests too few CPUs.
fn icount_tests(mut guest: Guest, programs: &[PathBuf], filter: Option<&str>) -> Result<()> {
    let _interrupts = DeferInterrupts::new();
    (guest.icount, guest.timeout) = (true, Some(GUEST_TIMEOUT));
    let tests = cargo::guest_test_program(programs)?;
    let filter = filter.unwrap_or_default();
    let script = r#"KFLAME_GUEST=1 "$0" --ignored --skip wear:: "$1""#;
    let status = guest.run(&["sh", "-c", script, tests, filter])?;
    ensure!(status == 0, "the guest tests failed (exit status {status})");
    Ok(())
}

/// The phases so far, with their times and whether they passed. One failure does not stop the rest.
#[derive(Default)]
struct Phases(Vec<(String, Duration, bool)>);

impl Phases {
    fn run<T>(&mut self, name: &str, phase: impl FnOnce() -> Result<T>) -> Option<T> {
        eprintln!("== {name}");
        let started = Instant::now();
        let result = phase().inspect_err(|error| eprintln!("error: {error:#}"));
        self.0
            .push((name.into(), started.elapsed(), result.is_ok()));
        result.ok()
    }

    fn report(&self) -> Result<()> {
        eprintln!();
        let mut failed = Vec::new();
        for (name, time, passed) in &self.0 {
            let verdict = if *passed { "ok" } else { "FAILED" };
            eprintln!("{verdict:<6} {:>7.1} s  {name}", time.as_secs_f64());
            if !passed {
                failed.push(name.as_str());
            }
        }
        let total: Duration = self.0.iter().map(|(_, time, _)| time).sum();
        eprintln!("{:<6} {:>7.1} s  in all", "", total.as_secs_f64());
        ensure!(failed.is_empty(), "failed: {}", failed.join("; "));
        Ok(())
    }
}

//! `cargo xtask test`

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::arch::Processor;
use crate::kernel::{self, Kernel};
use crate::process::{self, Run};
use crate::suite::{self, Suite};
use crate::{cargo, logged, packages, page, paths, perfetto};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    processor: Processor,
    #[arg(long, help = format!("Run every guest test on {}; repeatable", kernel::CHOICES))]
    kernel: Vec<String>,
    /// Run one part alone
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Run every guest test on every kernel, with random user addresses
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
        needs.extend([packages::PIP, packages::ARM64_GCC]);
        needs.push(packages::TMUX);
        needs.extend([packages::NODE, packages::CHROMIUM]);
    }
    if wanted(Part::Guest) {
        needs.extend([packages::BOOT, packages::MODULES, packages::KERNEL]);
        // Other guests bring their own.
        if arch.is_host() {
            needs.extend([packages::NODE, packages::CHROMIUM]);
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
    let boots = || suite::boots(arch, &args.kernel, args.thorough, args.filter.is_some());
    if args.only.is_none() {
        // The lints and unit tests leave a core idle at times. A failure shows again in its phase.
        let early = boots();
        thread::spawn(move || early.into_iter().for_each(|it| drop(it.prepare(arch))));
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
        let suite = Suite {
            programs: &programs,
            model,
            thorough: args.thorough,
            filter: args.filter.as_deref().unwrap_or_default(),
            // A filter may be meant for the unit tests, unless those were left out.
            may_match_none: args.filter.is_some() && args.only.is_none(),
        };
        let prepare = |boot: suite::Boot| {
            let name = format!("kernel and driver, {}", boot.kernel);
            phases.run(&name, || boot.prepare(arch))
        };
        let boots: Vec<_> = boots().into_iter().filter_map(prepare).collect();
        phases.run("guest tests", || {
            page::forget_captures()?;
            suite.run_all(&boots)
        });
        if arch.is_host() {
            let browse = || page::browse_captures(&programs, args.filter.is_some());
            phases.run("their pages in Chromium", browse);
        }
        // Debian's 6.1 finds no instruction counter there.
        let newest = boots.iter().find(|it| it.boot.kernel == kernel::DEFAULT);
        if let Some(newest) = newest.filter(|_| !arch.is_host()) {
            phases.run("counted instructions", || suite.run_counted(newest));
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
    let mut tests = cargo::test();
    tests.env(perfetto::VARIABLE, perfetto::get()?);
    tests.arg("--no-fail-fast").args(filter).run()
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

//! Which guest tests run on which kernel, and running them.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::guest::{DeferInterrupts, Guest};
use crate::kernel::{self, Kernel};
use crate::{cargo, testdriver};

const TIMEOUT: Duration = Duration::from_secs(80 * 60);

/// The modules and tests that run on every kernel. They check what differs most between kernels:
/// hooks, preemption, stacks and the layouts of types.
const CORE: [&str; 15] = [
    "accounting::a_tiny_ring",
    "arm64::",
    "filters::network::",
    "locks::",
    "messages::no_function_hooks",
    "modules::names_",
    "preemption::",
    "privileges::the_main_jobs",
    "quirks::a_call_that",
    "quirks::events_reads",
    "remembered::every_command",
    "stacks::a_module_function",
    "timing::paths::two_hundred",
    "tracepoints::",
    "user_stacks::work_and_timed",
];

/// The tests' names, in two parts that take about as long. Two guests share the longest run.
const HALVES: [&str; 2] = ["soak|[t-z]", "[a-r]|s[^o]"];

/// Runs the tests of the program `$0` that contain `$1`, and whose start matches `$3`.
/// No other test should meet a kernel that the soak has suspended, and lockdown cannot be undone.
const IN_GUEST: &str = r#"
export KFLAME_GUEST=1
# Only the first packet passes neigh_resolve_output, and no test should be the one to send it.
kflame-load udp 1 >/dev/null
"$0" --list $1 | sed -n 's/: test$//p' | grep -E "^($3)" >/run/chosen
[ -s /run/chosen ] || { echo "no guest test matches \`$1\`" >&2; exit "$2"; }
status=0
for group in '-Ev ^(soak|lockdown)::' ^soak:: ^lockdown::; do
    if tests=$(grep $group /run/chosen); then
        "$0" --test-threads=1 --exact $tests || status=$?
    fi
done
exit $status
"#;

/// One boot of a kernel.
pub struct Boot {
    /// As `--kernel` takes it.
    pub kernel: String,
    /// A regular expression for how the names of its tests start.
    starts: String,
}

pub struct Prepared {
    pub boot: Boot,
    kernel: Kernel,
    modules: Vec<PathBuf>,
}

/// The longest comes first.
pub fn boots(arch: &Arch, chosen: &[String], thorough: bool, is_filtered: bool) -> Vec<Boot> {
    let others: &[&str] = match (arch.is_host(), thorough) {
        (true, true) => &["6.1", "6.12", "6.18", "7.3-rt", kernel::DEVELOPER],
        (true, false) => &["6.1", "6.12", "6.18", "7.3-rt"],
        (false, _) => &["6.1", "6.12"],
    };
    let boot = |kernel: &str, starts: &str| Boot {
        kernel: kernel.into(),
        starts: starts.into(),
    };
    if !chosen.is_empty() {
        return chosen.iter().map(|it| boot(it, "")).collect();
    }
    if is_filtered {
        let all = [kernel::DEFAULT].iter().chain(others);
        return all.map(|it| boot(it, "")).collect();
    }
    let core = if thorough {
        String::new()
    } else {
        CORE.join("|")
    };
    let halves = HALVES.into_iter().map(|it| boot(kernel::DEFAULT, it));
    halves
        .chain(others.iter().map(|it| boot(it, &core)))
        .collect()
}

impl Boot {
    pub fn prepare(self, arch: &'static Arch) -> Result<Prepared> {
        let kernel = Kernel::get_for(arch, &self.kernel)?;
        Ok(Prepared {
            boot: self,
            modules: testdriver::build(&kernel)?,
            kernel,
        })
    }
}

pub struct Suite<'a> {
    pub programs: &'a [PathBuf],
    pub model: &'static str,
    pub thorough: bool,
    /// Parts of names, separated by spaces.
    pub filter: &'a str,
    pub may_match_none: bool,
}

impl Suite<'_> {
    /// As many guests run at once as there are cores. Only the first is shown as it goes.
    pub fn run_all(&self, boots: &[Prepared]) -> Result<()> {
        let _interrupts = DeferInterrupts::new();
        let logs = tempfile::tempdir()?;
        let waiting = Mutex::new(boots.iter().enumerate());
        let next = || waiting.lock().ok()?.next();
        let work = || {
            let run = |(index, boot): (usize, _)| {
                let log = (index > 0).then(|| logs.path().join(index.to_string()));
                let started = Instant::now();
                (index, self.run(boot, log), started.elapsed())
            };
            Vec::from_iter(std::iter::from_fn(next).map(run))
        };
        let cores = thread::available_parallelism()?.get();
        let mut results: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .flat_map(|it| it.join())
                .flatten()
                .collect()
        });
        ensure!(results.len() == boots.len(), "xtask panicked");
        results.sort_by_key(|result| result.0);
        let mut failed = Vec::new();
        for (index, result, time) in results {
            let held_back = fs::read(logs.path().join(index.to_string())).unwrap_or_default();
            print!("{}", String::from_utf8_lossy(&held_back));
            let kernel = &boots[index].boot.kernel;
            eprintln!("-- that was {kernel}, in {} s", time.as_secs());
            failed.extend(result.err().map(|error| format!("on {kernel}, {error:#}")));
        }
        ensure!(failed.is_empty(), "{}", failed.join("; "));
        Ok(())
    }

    fn guest<'a>(&'a self, prepared: &'a Prepared) -> Guest<'a> {
        let mut guest = Guest::new(&prepared.kernel, self.programs);
        guest.test_modules = prepared.modules.clone();
        guest.model = self.model;
        guest.timeout = Some(TIMEOUT);
        guest
    }

    fn run(&self, prepared: &Prepared, log: Option<PathBuf>) -> Result<()> {
        let mut guest = self.guest(prepared);
        guest.quick = !self.thorough;
        guest.log = log;
        // Debian's 6.12 preempts kernel code only when told to. 6.1 stands for those that never do.
        if prepared.boot.kernel == "6.12" {
            guest.append = "preempt=full".into();
        }
        let tests = cargo::guest_test_program(self.programs)?;
        let status_if_none = if self.may_match_none { "0" } else { "1" };
        let (filter, starts) = (self.filter, &prepared.boot.starts);
        let command = ["sh", "-c", IN_GUEST, tests, filter, status_if_none, starts];
        guest.run_checked("the guest tests", &command)
    }

    /// The emulated PMU counts instructions only under `-icount`, which leaves the other tests too
    /// few CPUs.
    pub fn run_counted(&self, prepared: &Prepared) -> Result<()> {
        let _interrupts = DeferInterrupts::new();
        let mut guest = self.guest(prepared);
        guest.icount = true;
        let tests = cargo::guest_test_program(self.programs)?;
        let script = r#"KFLAME_GUEST=1 "$0" --ignored --skip soak:: $1"#;
        guest.run_checked("the guest tests", &["sh", "-c", script, tests, self.filter])
    }
}

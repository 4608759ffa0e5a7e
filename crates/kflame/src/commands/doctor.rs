//! `kflame doctor`: what can be traced on this machine, and why not.

use std::process::ExitCode;

use kflame_formats::json_line;
use kflame_kernel::{Capabilities, Kernel, Lockdown, Problem};
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object for each check
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ok,
    /// Some tracing is ruled out, or is slower.
    Warn,
    /// All tracing is ruled out.
    Fail,
}

impl Status {
    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

struct Check {
    name: String,
    status: Status,
    /// What was found, which for a problem is its cause.
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn problem(name: &str, status: Status, problem: Problem) -> Self {
        Self {
            name: name.to_owned(),
            status,
            detail: problem.cause,
            fix: Some(problem.fix),
        }
    }

    /// This check, unless there is a problem to report in its place.
    fn unless(self, status: Status, problem: Option<Problem>) -> Self {
        match problem {
            Some(problem) => Self::problem(&self.name, status, problem),
            None => self,
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let kernel = Kernel::open()?;
    let mut checks = setting_checks(&kernel);
    // After a failure every attach would fail too, and only repeat it less clearly.
    if !any_failed(&checks) {
        let problem = kflame_capture::perf_event_problem().map(|mut problem| {
            problem.cause += " (`sample`, --counters, kprobes and trace events use them)";
            problem
        });
        checks.push(Check::ok("perf-events", "allowed").unless(Status::Warn, problem));
        checks.push(match kflame_capture::walk_by(&kernel) {
            Ok(way) => Check::ok("unwinder", way.to_string()),
            Err(problem) => Check::problem("unwinder", Status::Warn, problem),
        });
        let probed = kflame_capture::probe_backends(&kernel).into_iter();
        let probed = probed.map(|it| (it.backend.to_string(), it.result));
        checks.extend(backend_checks(probed.collect()));
    }
    output::print(&String::from_iter(
        checks.iter().map(|it| line(it, args.json)),
    ))?;
    Ok(ExitCode::from(u8::from(any_failed(&checks))))
}

fn any_failed(checks: &[Check]) -> bool {
    checks.iter().any(|check| check.status == Status::Fail)
}

fn setting_checks(kernel: &Kernel) -> Vec<Check> {
    let env = kernel.environment();
    let privileges = match (env.root, env.capabilities.has(Capabilities::SYS_ADMIN)) {
        (true, true) => "root",
        (false, true) => "CAP_SYS_ADMIN",
        (_, false) => "CAP_BPF and CAP_PERFMON; `bpf` and fentry in modules need CAP_SYS_ADMIN too",
    };
    let lockdown = match env.lockdown {
        Some(Lockdown::Integrity) => "integrity, which allows tracing",
        Some(_) => "off",
        None => "not reported (no /sys/kernel/security/lockdown)",
    };
    let tracefs = match kernel.tracefs() {
        Ok(tracefs) if tracefs.is_private() => "not mounted; kflame uses a private mount",
        _ => "/sys/kernel/tracing",
    };
    let ftrace = match env.ftrace_enabled {
        Some(_) => "enabled",
        None => "not in this kernel",
    };
    let depth = match env.perf_event_max_stack {
        Some(frames) => format!("up to {frames} frames"),
        None => "not reported".to_owned(),
    };
    let addresses = env.address_problem().map(|mut problem| {
        problem.cause += " (stacks take the slower `rows` transport; namesakes cannot be hooked)";
        problem
    });
    vec![
        Check::ok(
            "kernel",
            format!("{} {}", kernel.release(), std::env::consts::ARCH),
        )
        .unless(Status::Warn, age_problem(kernel.version())),
        Check::ok("privileges", privileges).unless(Status::Fail, env.privilege_problem()),
        Check::ok("lockdown", lockdown).unless(Status::Fail, env.lockdown_problem()),
        Check::ok("btf", "/sys/kernel/btf/vmlinux").unless(Status::Fail, env.btf_problem()),
        Check::ok("addresses", "shown in /proc/kallsyms").unless(Status::Warn, addresses),
        Check::ok("tracefs", tracefs).unless(Status::Warn, kernel.tracefs_problem()),
        Check::ok("ftrace", ftrace).unless(Status::Warn, env.ftrace_problem()),
        Check::ok("stack-depth", depth).unless(Status::Warn, env.stack_depth_problem()),
    ]
}

/// Not a failure: some distributions backport what kflame needs.
fn age_problem((major, minor): (u32, u32)) -> Option<Problem> {
    let cause = format!("Linux {major}.{minor} may refuse kflame's programs");
    ((major, minor) < (6, 1)).then(|| Problem::new(cause, "use Linux 6.1 or later"))
}

/// One check for each backend, then a verdict if functions, or everything, are out of reach.
fn backend_checks(probed: Vec<(String, Result<Option<String>, String>)>) -> Vec<Check> {
    let working = || probed.iter().filter(|(_, result)| result.is_ok());
    let verdict = if working().next().is_none() {
        let problem = Problem::new(
            "no kind of hook attaches, so nothing can be traced",
            "see the causes above; if permission was denied, `dmesg` may name the policy",
        );
        Some(Check::problem("hooks", Status::Fail, problem))
    } else if working().all(|(backend, _)| backend == "tracepoint") {
        Some(Check::problem(
            "hooks",
            Status::Warn,
            Problem::no_function_hooks(),
        ))
    } else {
        None
    };
    let check = |(backend, result): (String, Result<Option<String>, String>)| {
        let detail = match &result {
            Ok(Some(flaw)) => format!("attaches, but is the last choice: {flaw}"),
            _ => "attaches".to_owned(),
        };
        let problem = result.err().map(|cause| match cause.split_once("; ") {
            // It comes with its own fix.
            Some((cause, fix)) if fix.contains("sudo") => Problem::new(cause, fix),
            _ => Problem::new(&cause, fix(&backend, &cause)),
        });
        Check::ok(&backend, detail).unless(Status::Warn, problem)
    };
    probed.into_iter().map(check).chain(verdict).collect()
}

fn fix(backend: &str, cause: &str) -> &'static str {
    match backend {
        _ if cause.contains("verifier") => "this is a bug in kflame: please report this output",
        "fentry" => "it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS (on arm64, Linux 6.4)",
        "kprobe" => "it needs CONFIG_KPROBE_EVENTS",
        "kprobe-multi" => "it needs Linux 5.18 and CONFIG_FPROBE; without it globs attach slowly",
        _ => "it needs CONFIG_BPF_EVENTS",
    }
}

fn line(check: &Check, as_json: bool) -> String {
    let (name, status) = (&check.name, check.status.label());
    let (detail, fix) = (&check.detail, &check.fix);
    if as_json {
        return json_line(json!({ "check": name, "status": status, "detail": detail, "fix": fix }));
    }
    let fix = fix.as_ref().map(|fix| format!("; {fix}"));
    let text = format!("{detail}{}", fix.unwrap_or_default()).replace(char::is_control, " ");
    format!("{status:<4}  {name:<12}  {text}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks_with(working: &[&str]) -> Vec<Check> {
        let probe = |backend: &str| {
            let result = working.contains(&backend).then_some(None);
            (backend.to_owned(), result.ok_or("refused".to_owned()))
        };
        backend_checks(
            ["fentry", "kprobe", "kprobe-multi", "tracepoint"]
                .map(probe)
                .into(),
        )
    }

    #[test]
    fn fails_only_when_nothing_attaches() {
        assert!(any_failed(&checks_with(&[])));
        assert!(!any_failed(&checks_with(&["kprobe"])));
        assert!(!any_failed(&checks_with(&["tracepoint"])));
    }

    #[test]
    fn warns_of_a_kernel_before_6_1() {
        let warns = [(5, 15), (6, 0), (6, 1), (7, 0)].map(|it| age_problem(it).is_some());
        assert_eq!(warns, [true, true, false, false]);
    }

    #[test]
    fn says_when_only_tracepoints_work() {
        let says_so = |working| {
            let cause = Problem::no_function_hooks().cause;
            checks_with(working).iter().any(|c| c.detail == cause)
        };
        assert!(says_so(&["tracepoint"]));
        assert!(!says_so(&["kprobe", "tracepoint"]));
    }
}

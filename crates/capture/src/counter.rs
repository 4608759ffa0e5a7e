//! Performance counters, by the names that perf gives them.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::str::FromStr;

use kflame_kernel::{Kernel, Problem};
use kflame_profile::text;
use libbpf_rs::libbpf_sys as sys;

use crate::bpf::owned_fd;
use crate::error::{Error, problem_in};

const HARDWARE: [(&str, u32); 9] = [
    ("cycles", sys::PERF_COUNT_HW_CPU_CYCLES),
    ("instructions", sys::PERF_COUNT_HW_INSTRUCTIONS),
    ("cache-references", sys::PERF_COUNT_HW_CACHE_REFERENCES),
    ("cache-misses", sys::PERF_COUNT_HW_CACHE_MISSES),
    ("branches", sys::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    ("branch-misses", sys::PERF_COUNT_HW_BRANCH_MISSES),
    (
        "stalled-cycles-frontend",
        sys::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
    ),
    (
        "stalled-cycles-backend",
        sys::PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
    ),
    ("ref-cycles", sys::PERF_COUNT_HW_REF_CPU_CYCLES),
];
const SOFTWARE: [(&str, u32); 6] = [
    ("page-faults", sys::PERF_COUNT_SW_PAGE_FAULTS),
    ("minor-faults", sys::PERF_COUNT_SW_PAGE_FAULTS_MIN),
    ("major-faults", sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
    ("context-switches", sys::PERF_COUNT_SW_CONTEXT_SWITCHES),
    ("task-clock", sys::PERF_COUNT_SW_TASK_CLOCK),
    ("cpu-clock", sys::PERF_COUNT_SW_CPU_CLOCK),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    name: String,
    kind: u32,
    config: u64,
}

impl FromStr for Counter {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let hardware = HARDWARE.map(|(name, config)| (name, sys::PERF_TYPE_HARDWARE, config));
        let software = SOFTWARE.map(|(name, config)| (name, sys::PERF_TYPE_SOFTWARE, config));
        let known = || hardware.iter().chain(&software);
        let named = known()
            .find(|it| it.0 == name)
            .map(|&(_, kind, config)| (kind, config.into()));
        let raw = || u64::from_str_radix(name.strip_prefix('r')?, 16).ok();
        let (kind, config) = named
            .or_else(|| Some((sys::PERF_TYPE_RAW, raw()?)))
            .ok_or_else(|| {
                let names: Vec<_> = known().map(|it| it.0).collect();
                format!(
                    "there is no such counter; choose from {}, or a raw event such as r01c2",
                    names.join(", ")
                )
            })?;
        Ok(Self {
            name: name.to_owned(),
            kind,
            config,
        })
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl Counter {
    /// Whether it counts nanoseconds on a CPU.
    pub fn is_clock(&self) -> bool {
        self.name.ends_with("-clock")
    }

    pub(crate) fn attribute(&self) -> sys::perf_event_attr {
        sys::perf_event_attr {
            type_: self.kind,
            config: self.config,
            ..Default::default()
        }
    }

    /// Why it would not open.
    pub(crate) fn unavailable(&self, error: &io::Error) -> Error {
        if let Some(problem) = problem_in(error) {
            return Error::Forbidden {
                action: format!("count `{}`", self.name),
                problem: problem.clone(),
            };
        }
        let absent = matches!(
            error.raw_os_error(),
            Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV)
        );
        Error::Counter {
            name: self.name.clone(),
            cause: match absent && self.kind != sys::PERF_TYPE_SOFTWARE {
                true => {
                    "this machine has no such hardware counter, as is usual in a virtual one".into()
                }
                false => text::cause(error),
            },
        }
    }
}

/// `config` is one of `PERF_COUNT_SW_*`.
pub(crate) fn software_event(config: u32) -> sys::perf_event_attr {
    sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        config: config.into(),
        ..Default::default()
    }
}

/// Opens it disabled, on this thread's CPU. Unlike CPU 0, that one is sure to be online.
pub(crate) fn open_disabled(mut event: sys::perf_event_attr) -> io::Result<OwnedFd> {
    event.set_disabled(1);
    // SAFETY: sched_getcpu has no preconditions.
    open_on_cpu(&mut event, unsafe { libc::sched_getcpu() }.max(0) as usize)
}

/// An event of one CPU, whichever task runs there. An offline CPU gives ENODEV.
pub(crate) fn open_on_cpu(event: &mut sys::perf_event_attr, cpu: usize) -> io::Result<OwnedFd> {
    event.size = size_of_val(event) as u32;
    let (event, cpu) = (&raw mut *event, cpu as libc::c_int);
    // SAFETY: `event` is a whole attribute struct, and any name in it outlives the call.
    match unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            event,
            -1,
            cpu,
            -1,
            sys::PERF_FLAG_FD_CLOEXEC,
        )
    } {
        ..0 => Err(explained(io::Error::last_os_error())),
        fd => owned_fd(fd as i32),
    }
}

/// Whether this process may open perf events at all, or else why not.
pub fn perf_event_problem() -> Option<Problem> {
    let opened = open_disabled(software_event(sys::PERF_COUNT_SW_DUMMY));
    opened.err().map(refusal)
}

fn refusal(error: io::Error) -> Problem {
    error.downcast().unwrap_or_else(|error| {
        Problem::new(
            format!("perf events are refused: {}", text::cause(&error)),
            "allow perf_event_open in any seccomp filter or security policy, as a container has; \
             the kernel needs CONFIG_PERF_EVENTS",
        )
    })
}

/// Puts a [`Problem`] in place of a refusal that a setting accounts for.
fn explained(error: io::Error) -> io::Error {
    let refused = error.raw_os_error() == Some(libc::EACCES);
    let kernel = refused.then(Kernel::open).and_then(Result::ok);
    match kernel.and_then(|it| it.environment().perf_event_problem()) {
        Some(problem) => io::Error::new(error.kind(), problem),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_a_problem_whether_or_not_a_setting_explains_it() {
        let unexplained = refusal(io::Error::from_raw_os_error(libc::EPERM));
        assert!(unexplained.cause.ends_with(": operation not permitted"));
        let known = Problem::new("cause", "fix");
        assert_eq!(refusal(io::Error::other(known.clone())), known);
    }
}

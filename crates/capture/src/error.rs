use std::io;
use std::path::PathBuf;
use std::time::Duration;

use kflame_kernel::Problem;
use kflame_profile::text;

use crate::bpf::LoadError;

/// Each message names the cause, and then the next step on a line of its own.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kernel(#[from] kflame_kernel::Error),

    #[error(transparent)]
    Expression(#[from] kflame_filter::Error),

    #[error(
        "cannot split by `{0}`: it is a pointer, and a profile never holds kernel addresses\n  \
         split by something that it points to; if that is a string, cast it to `(char *)`"
    )]
    SplitByPointer(String),

    #[error(
        "cannot count `{name}`: {cause}\n  \
         the software counters work everywhere: page-faults, context-switches, task-clock"
    )]
    Counter { name: String, cause: String },

    #[error("cannot read {0} counters at once\n  choose at most 4, besides task-clock")]
    TooManyCounters(usize),

    #[error("cannot time calls by `$retval` together with {0}\n  leave one of them out")]
    NotWithResults(&'static str),
    #[error("cannot sample by `{event}`: {reason}")]
    Sampling { event: String, reason: String },

    #[error(
        "the rows transport cannot follow work\n  with --through-work, give --transport counts"
    )]
    WorkByRows,

    #[error("cannot {0}: that needs CAP_SYS_ADMIN\n  run kflame as root, with sudo")]
    NeedsAdmin(&'static str),

    #[error("cannot {action}: {problem}")]
    Forbidden { action: String, problem: Problem },

    #[error("interrupted while attaching")]
    Cancelled,

    #[error("cannot hook `{site}`: {reasons}")]
    Hook { site: String, reasons: String },

    #[error(
        "cannot hook `{site}`: this kernel allows no function hooks\n{reasons}\n  \
         tracepoints still work: `kflame list 'tp:*'` shows them"
    )]
    NoFunctionHooks { site: String, reasons: String },

    #[error(
        "attaching to {sites} sites one by one, and detaching again, would take about {} minutes\n  \
         narrow the pattern, or add --force to wait",
        estimate.as_secs().div_ceil(60)
    )]
    TooSlow { sites: usize, estimate: Duration },

    #[error("cannot follow process {0}: there is no such process\n  `ps -e` shows their ids")]
    NoSuchProcess(u32),

    #[error(
        "cannot follow cgroup `{}`: {cause}\n  \
         give a folder of the version 2 hierarchy, such as /sys/fs/cgroup/system.slice",
        path.display()
    )]
    Cgroup { path: PathBuf, cause: String },

    #[error(
        "a ring of {ring} bytes cannot hold one record of {record} bytes\n  \
         raise --ring-size, or lower --depth"
    )]
    RingTooSmall { ring: usize, record: usize },

    #[error(
        "cannot {action}: {cause}\n  \
         kflame needs Linux 6.1 or later; `kflame doctor` checks this kernel"
    )]
    System { action: &'static str, cause: String },
}

/// Says what was being done when a system call or libbpf failed.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T, Error>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|error| match problem_in(&error) {
            Some(problem) => Error::Forbidden {
                action: action.into(),
                problem: problem.clone(),
            },
            None => Error::System {
                action,
                cause: text::cause(&error),
            },
        })
    }
}

impl<T> During<T> for libbpf_rs::Result<T> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|error| Error::System {
            action,
            cause: format!("{error:#}{}", crate::bpf::take_warnings()),
        })
    }
}

impl<T> During<T> for Result<T, LoadError> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|LoadError { cause, log }| Error::System {
            action,
            cause: [vec![text::cause(&cause)], log].concat().join("\n  "),
        })
    }
}

/// The setting or privilege behind a refusal, where that is known.
pub(crate) fn problem_in(error: &io::Error) -> Option<&Problem> {
    error.get_ref()?.downcast_ref()
}

//! Why a backend did not attach, in words.

use std::io;

use crate::bpf::LoadError;
use crate::error::problem_in;
use kflame_profile::text;

/// The kernel's own "not supported", which has no name in user space.
const ENOTSUPP: i32 = 524;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub reason: String,
    /// It would refuse any other site as well.
    pub whole_backend: bool,
}

impl Refusal {
    pub fn of_site(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            whole_backend: false,
        }
    }

    pub fn of_backend(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            whole_backend: true,
        }
    }

    pub fn lacking() -> Self {
        Self::of_backend("this kernel lacks it")
    }

    /// Another kind of hook of the same backend does this job here, and speaks for both.
    pub fn silent() -> Self {
        Self::of_backend("")
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        if let Some(problem) = problem_in(&error) {
            return Self::of_site(problem.in_one_line());
        }
        match error.raw_os_error() {
            Some(libc::EPERM) => Self::of_backend("the kernel's policy forbids it"),
            Some(libc::EOPNOTSUPP | ENOTSUPP) => Self::lacking(),
            Some(libc::EBUSY) => Self::of_site("another tracer or a live patch holds the function"),
            Some(libc::EILSEQ) => {
                Self::of_site("no instruction starts there, or it cannot be probed")
            }
            Some(libc::E2BIG) => Self::of_site("too many programs are attached there already"),
            _ => Self::of_site(text::cause(&error)),
        }
    }
}

impl From<LoadError> for Refusal {
    fn from(LoadError { cause, log }: LoadError) -> Self {
        match log.is_empty() {
            true => cause.into(),
            false => Self::of_site(format!("the verifier says: {}", log.join("\n    "))),
        }
    }
}

impl From<kflame_filter::Error> for Refusal {
    fn from(error: kflame_filter::Error) -> Self {
        Self::of_site(error.summary())
    }
}

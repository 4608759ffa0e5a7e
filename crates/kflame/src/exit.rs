//! Exit codes for kflame's own failures.

use std::fmt;
use std::process::ExitCode;

/// What kind of failure ended kflame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Failure,
    Usage,
    CommandNotRunnable,
    CommandNotFound,
    Signal(i32),
}

impl Kind {
    /// An error that ends kflame with this kind's code.
    pub fn error(self, message: impl Into<String>) -> anyhow::Error {
        anyhow::Error::new(Classified {
            kind: self,
            message: message.into(),
        })
    }

    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<kflame_branch::record::BadRequest>() {
            return Self::Usage;
        }
        error
            .downcast_ref::<Classified>()
            .map_or(Self::Failure, |error| error.kind)
    }

    /// With a COMMAND the low codes are its own, so kflame keeps to those of `timeout`.
    pub fn code(self, has_command: bool) -> ExitCode {
        ExitCode::from(match self {
            Self::Failure | Self::Usage if has_command => 125,
            Self::Failure => 1,
            Self::Usage => 2,
            Self::CommandNotRunnable => 126,
            Self::CommandNotFound => 127,
            Self::Signal(signal) => 128 + signal as u8,
        })
    }
}

#[derive(Debug)]
struct Classified {
    kind: Kind,
    message: String,
}

impl fmt::Display for Classified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Classified {}

//! The crate's one error type.

use std::{io, path::Path};

use crate::{Problem, names::printable};

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not a target.
    Syntax,
    /// The kernel has nothing by that name.
    NotFound,
    /// The function exists, but cannot or must not be hooked.
    Refused,
    /// The kernel's build, its settings or this process's privileges are in the way.
    Environment,
    /// A kernel file could not be read.
    Io,
}

/// A whole message for the user: the thing and the cause, then an indented line for each hint.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, summary: impl AsRef<str>) -> Self {
        let message = printable(summary.as_ref()).into_owned();
        Self { kind, message }
    }

    pub(crate) fn read(path: &Path, error: &io::Error) -> Self {
        let summary = format!("cannot read {}: {error}", path.display());
        let next = match error.kind() {
            io::ErrorKind::PermissionDenied => "run kflame as root",
            _ => "`kflame doctor` checks what this kernel offers",
        };
        Self::new(ErrorKind::Io, summary).hint(next)
    }

    pub(crate) fn hint(mut self, hint: impl AsRef<str>) -> Self {
        self.message.push_str("\n  ");
        self.message.push_str(&printable(hint.as_ref()));
        self
    }

    pub(crate) fn hints(self, hints: impl IntoIterator<Item = String>) -> Self {
        hints.into_iter().fold(self, Self::hint)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(ErrorKind::Environment, problem.cause).hint(problem.fix)
    }
}

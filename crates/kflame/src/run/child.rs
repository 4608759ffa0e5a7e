//! Finding, starting and reaping COMMAND, the only child process that kflame starts.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use rustix::fs::Access;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::descendants::Descendants;
use super::signals;
use crate::{console, exit};

/// A COMMAND that was found, and is not started yet.
pub struct Program {
    path: PathBuf,
    name: OsString,
    arguments: Vec<OsString>,
}

pub struct Child {
    pid: Pid,
    pub descendants: Descendants,
    /// Its status as a shell would give it, once it has ended.
    pub code: Option<ExitCode>,
}

impl Program {
    pub fn find(name: &OsStr, arguments: &[OsString]) -> anyhow::Result<Self> {
        Ok(Self {
            path: search(name).map_err(|error| cannot_run(name, &error))?,
            name: name.to_owned(),
            arguments: arguments.to_owned(),
        })
    }

    pub fn start(&self, stdout_is_taken: bool) -> anyhow::Result<Child> {
        let mut command = Command::new(&self.path);
        command.arg0(&self.name).args(&self.arguments);
        if stdout_is_taken {
            command.stdout(io::stderr());
        }
        // SAFETY: the closure only calls async-signal-safe functions.
        unsafe {
            command.pre_exec(|| {
                signals::unblock_all();
                Ok(())
            });
        }
        let descendants = Descendants::from_now_on();
        let child = command
            .spawn()
            .map_err(|error| cannot_run(&self.name, &error))?;
        Ok(Child {
            pid: Pid::from_child(&child),
            descendants,
            code: None,
        })
    }
}

impl Child {
    /// Collects COMMAND, if it has ended, and the adopted orphans that have.
    pub fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == self.pid && self.code.is_none() {
                let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                self.code = status
                    .exit_status()
                    .or(by_signal)
                    .map(|code| (code as u8).into());
            }
        }
    }

    pub fn is_gone_with_descendants(&self) -> bool {
        self.code.is_some() && !self.descendants.any_alive()
    }

    /// Signals COMMAND and its descendants, or COMMAND alone where /proc does not show them.
    pub fn signal(&self, signals: &[Signal]) {
        if !self.descendants.signal(signals) && self.code.is_none() {
            for &signal in signals {
                let _ = process::kill_process(self.pid, signal);
            }
        }
    }
}

/// Looks for a program as a shell does.
fn search(name: &OsStr) -> io::Result<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return executable(name.into());
    }
    let folders = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let mut failure = io::Error::new(ErrorKind::NotFound, "no such command in PATH");
    for folder in env::split_paths(&folders) {
        let candidate = Path::new(".").join(folder).join(name);
        if candidate.is_file() {
            match executable(candidate) {
                Ok(path) => return Ok(path),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}

fn executable(path: PathBuf) -> io::Result<PathBuf> {
    if fs::metadata(&path)?.is_dir() {
        return Err(io::Error::other("it is a directory"));
    }
    rustix::fs::access(&path, Access::EXEC_OK)?;
    Ok(path)
}

fn cannot_run(name: &OsStr, error: &io::Error) -> anyhow::Error {
    let (kind, advice) = match error.kind() {
        ErrorKind::NotFound => (
            exit::Kind::CommandNotFound,
            "check its name and, for a script, its #! line; sudo has a PATH of its own",
        ),
        _ => (
            exit::Kind::CommandNotRunnable,
            "COMMAND must be an executable file",
        ),
    };
    kind.error(format!(
        "cannot run `{}`: {}\n  {advice}",
        name.display(),
        console::cause(error)
    ))
}

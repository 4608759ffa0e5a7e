//! Finding, starting and reaping COMMAND.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, fs};

use rustix::fs::Access;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::descendants::{Descendants, TERMINATE};
use super::holder::Holder;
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

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn cannot_run(&self, error: &io::Error) -> anyhow::Error {
        cannot_run(&self.name, error)
    }

    /// What starts it, free of kflame's signal mask.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.name).args(&self.arguments);
        // SAFETY: the closure only calls async-signal-safe functions.
        unsafe {
            command.pre_exec(|| {
                signals::unblock_all();
                Ok(())
            });
        }
        command
    }

    pub(super) fn start(&self, stdout_is_taken: bool) -> anyhow::Result<Child> {
        let mut command = self.command();
        if stdout_is_taken {
            command.stdout(io::stderr());
        }
        self.spawn(command)
    }

    /// Holds the new process before its exec while `prepare` runs with its id. If that fails,
    /// the program never runs.
    pub(super) fn start_after<T>(
        &self,
        prepare: impl FnOnce(u32) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Child, T)> {
        let (command, mut holder) = Holder::of(&self.path, &self.name, &self.arguments)?;
        let child = self.spawn(command)?;
        let cannot_run = |error| cannot_run(&self.name, &error);
        holder.wait_until_ready().map_err(cannot_run)?;
        let prepared = prepare(child.pid.as_raw_nonzero().get() as u32)?;
        holder.release().map_err(cannot_run)?;
        Ok((child, prepared))
    }

    fn spawn(&self, mut command: Command) -> anyhow::Result<Child> {
        let descendants = Descendants::from_now_on();
        let child = command
            .spawn()
            .map_err(|error| cannot_run(&self.name, &error))?;
        Ok(Child::new(&child, None, descendants))
    }
}

fn as_a_shell_gives(status: ExitStatus) -> Option<ExitCode> {
    let by_signal = status.signal().map(|signal| 128 + signal);
    status.code().or(by_signal).map(|code| (code as u8).into())
}

impl Child {
    pub fn new(
        child: &std::process::Child,
        status: Option<ExitStatus>,
        descendants: Descendants,
    ) -> Self {
        Self {
            pid: Pid::from_child(child),
            descendants,
            code: status.and_then(as_a_shell_gives),
        }
    }

    /// Collects COMMAND, if it has ended, and the adopted orphans that have.
    pub fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == self.pid && self.code.is_none() {
                self.code = as_a_shell_gives(ExitStatus::from_raw(status.as_raw()));
            }
        }
    }

    pub fn is_gone_with_descendants(&self) -> bool {
        self.code.is_some() && !self.descendants.any_alive()
    }

    /// Asks COMMAND and its descendants to end.
    pub fn terminate(&mut self) {
        if !self.descendants.terminate() {
            self.signal_alone(TERMINATE);
        }
    }

    pub fn kill(&self) {
        if !self.descendants.signal(&[Signal::KILL]) {
            self.signal_alone(&[Signal::KILL]);
        }
    }

    /// For where /proc does not show COMMAND and its descendants.
    fn signal_alone(&self, signals: &[Signal]) {
        if self.code.is_none() {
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

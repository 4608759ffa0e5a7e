//! Running other programs.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

/// Finds a program on PATH, or among the administrator's, which a user's PATH often lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin", "/sbin"].map(PathBuf::from))
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

pub fn command(program: &str) -> Command {
    Command::new(find(program).unwrap_or_else(|| program.into()))
}

/// `env` as root, through sudo if need be. Add variables, then a program and its arguments.
pub fn as_root() -> Result<Command> {
    // SAFETY: geteuid takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        return Ok(Command::new("env"));
    }
    let mut sudo = Command::new(find("sudo").context("that needs root, and there is no sudo")?);
    sudo.arg("env");
    Ok(sudo)
}

pub trait Run {
    /// Runs to the end with its output shown. A failure is an error.
    fn run(&mut self) -> Result<()>;
    /// Returns standard output. A failure is an error that holds standard error.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        ensure!(
            output.status.success(),
            "`{}` failed ({})\n{}",
            line(self),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// A child that ends when this is dropped, or when xtask dies in any way.
pub struct Tethered(pub Child);

impl Tethered {
    /// The calling thread must outlive the child, since the kernel ties the two together.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let parent = std::process::id();
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe {
            command.pre_exec(move || {
                if libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) != 0 {
                    return Err(io::Error::last_os_error());
                }
                if std::os::unix::process::parent_id() != parent {
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
                Ok(())
            });
        }
        let child = command.spawn().with_context(|| cannot_start(command))?;
        Ok(Self(child))
    }

    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.0.try_wait()?)
    }

    pub fn signal(&mut self, signal: libc::c_int) {
        if let Ok(None) = self.ended() {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.0.id() as libc::pid_t, signal) };
        }
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // Ask first, so that QEMU can put the terminal back.
        self.signal(libc::SIGTERM);
        let asked = Instant::now();
        while matches!(self.ended(), Ok(None)) && asked.elapsed() < Duration::from_secs(2) {
            thread::sleep(Duration::from_millis(5));
        }
        self.signal(libc::SIGKILL);
        let _ = self.0.wait();
    }
}

/// The word as a shell must be given it.
pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_quoted_words_back_unchanged() {
        for word in ["", "a b", "it's", "''", "$HOME `id` \\ \" *", "two\nlines"] {
            let script = format!("printf %s {}", quote(word));
            let echoed = Command::new("sh").args(["-c", &script]).read().unwrap();
            assert_eq!(echoed, word);
        }
    }
}

//! Child processes that cannot hang a test or outlive it.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tempfile::TempDir;

/// Generous, since guests are emulated on busy machines. Only a hang should reach it.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Polls until `condition` holds. Returns false after [`TIMEOUT`].
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > TIMEOUT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(40));
    }
    true
}

/// Runs a shell script to its end.
pub fn shell(script: &str) -> Finished {
    Process::shell(script).wait()
}

/// A child in a process group and a scratch folder of its own. Dropping it kills the group.
pub struct Process {
    child: std::process::Child,
    command_line: String,
    folder: TempDir,
}

impl Process {
    pub fn spawn(argv: &[&str]) -> Self {
        let folder = TempDir::new().expect("create a scratch folder");
        let log = |name| File::create(folder.path().join(name)).expect("create a log file");
        let command_line = argv.join(" ");
        let child = Command::new(argv[0])
            .args(&argv[1..])
            .current_dir(folder.path())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log("stdout"))
            .stderr(log("stderr"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{command_line}`: {error}"));
        Self {
            child,
            command_line,
            folder,
        }
    }

    pub fn shell(script: &str) -> Self {
        Self::spawn(&["sh", "-c", script])
    }

    /// A path in the child's working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The text of a file in the child's working folder, `stdout` and `stderr` among them.
    pub fn read(&self, name: &str) -> Option<String> {
        let bytes = fs::read(self.path(name)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: kill takes no pointers.
        let result = unsafe { libc::kill(self.child.id() as i32, signal) };
        assert_eq!(result, 0, "cannot send signal {signal} to {self}");
    }

    /// Sends SIGSTOP, and waits until every thread has stopped.
    pub fn pause(&mut self) {
        self.signal(libc::SIGSTOP);
        let threads = format!("/proc/{}/task", self.child.id());
        self.wait_until("it has stopped", |_| {
            fs::read_dir(&threads)
                .expect("list threads")
                .flatten()
                .all(|thread| {
                    fs::read_to_string(thread.path().join("status"))
                        .is_ok_and(|status| status.contains("State:\tT"))
                })
        });
    }

    pub fn resume(&self) {
        self.signal(libc::SIGCONT);
    }

    /// Waits for `condition`, and fails at once if the child ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let mut met = false;
        let in_time = eventually(|| {
            let ended = self.status().is_some();
            met = condition(self);
            met || ended
        });
        assert!(in_time, "timed out waiting until {what}: {self}");
        assert!(met, "ended ({:?}) before {what}: {self}", self.status());
    }

    /// Waits for a line that starts with `prefix` in the file `name`.
    #[track_caller]
    pub fn wait_for_line(&mut self, name: &str, prefix: &str) {
        self.wait_until(&format!("{name} says `{prefix}`"), |process| {
            let text = process.read(name).unwrap_or_default();
            text.lines().any(|line| line.starts_with(prefix))
        });
    }

    /// Where in the kernel each process of the group is.
    fn waits(&self) -> String {
        let script = "for p in $(pgrep -g $0); do cat /proc/$p/comm /proc/$p/stack; done";
        let output = Command::new("sh")
            .args(["-c", script])
            .arg(self.id().to_string())
            .output();
        String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        assert!(
            eventually(|| self.status().is_some()),
            "never ended: {self}{}",
            self.waits()
        );
        Finished {
            status: self.status().expect("the child has ended"),
            stdout: self.read("stdout").unwrap_or_default(),
            stderr: self.read("stderr").unwrap_or_default(),
            process: self,
        }
    }

    /// Sends a signal, and waits for the end.
    #[track_caller]
    pub fn stop_by(self, signal: i32) -> Finished {
        self.signal(signal);
        self.wait()
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll a child")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: kill takes no pointers. The group is the one made for this child.
        unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
        let _ = eventually(|| !matches!(self.child.try_wait(), Ok(None)));
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "`{}`", self.command_line)?;
        for name in ["stdout", "stderr"] {
            for line in self.read(name).unwrap_or_default().lines().take(40) {
                writeln!(f, "  {name}: {line}")?;
            }
        }
        Ok(())
    }
}

/// A child that has ended, with the files that it left.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    process: Process,
}

impl Finished {
    pub fn path(&self, name: &str) -> PathBuf {
        self.process.path(name)
    }

    /// The text of a file that the child must have left in its working folder.
    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        match self.process.read(name) {
            Some(text) => text,
            None => panic!("no {name} was written by {self}"),
        }
    }

    /// Like [`Self::file`], for one that holds JSON.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> T {
        serde_json::from_str(&self.file(name))
            .unwrap_or_else(|error| panic!("bad {name} ({error}) from {self}"))
    }

    /// The JSON lines on the standard output of a child that must have succeeded.
    #[track_caller]
    pub fn rows<T: DeserializeOwned>(&self) -> Vec<T> {
        let parse = |line| {
            serde_json::from_str(line)
                .unwrap_or_else(|error| panic!("bad line {line:?} ({error}) from {self}"))
        };
        self.assert_exit(0).stdout.lines().map(parse).collect()
    }

    #[track_caller]
    pub fn assert_exit(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "exit status of {self}");
        self
    }

    /// Standard error holds each of `phrases`, in upper or lower case.
    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) -> &Self {
        for phrase in phrases {
            assert!(self.says(phrase), "no mention of `{phrase}` from {self}");
        }
        self
    }

    pub fn says(&self, phrase: &str) -> bool {
        self.stderr.to_lowercase().contains(&phrase.to_lowercase())
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}  {}", self.process, self.status)
    }
}

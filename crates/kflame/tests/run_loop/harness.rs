use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Makes this test program act as the fake command.
pub const FAKE_VARIABLE: &str = "KFLAME_FAKE_SOURCE";

/// A folder to run in. Standard output and error go to files of those names in it.
pub struct Folder(TempDir);

pub struct Run(Child);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn wait_for(&self, name: &str, text: &str) {
        wait_until(|| self.read(name).contains(text));
    }

    pub fn command(&self, args: &str) -> Command {
        self.command_every("10ms", args)
    }

    pub fn command_every(&self, interval: &str, args: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .env(FAKE_VARIABLE, "1")
            .env_remove("SUDO_UID")
            .args(["--interval", interval])
            .args(args.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        command
    }

    pub fn start(&self, args: &str) -> Run {
        Run::of(&mut self.command(args))
    }

    pub fn start_script(&self, args: &str, script: &str) -> Run {
        Run::of(self.command(args).args(["--", "sh", "-c", script]))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn code(mut self) -> i32 {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code().unwrap()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let since = Instant::now();
    while !condition() {
        assert!(since.elapsed() < Duration::from_secs(30), "gave up waiting");
        sleep(Duration::from_millis(5));
    }
}

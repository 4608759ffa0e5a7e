//! What the tests of the built program share.
#![allow(dead_code, reason = "each test program uses only a part")]

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub const KFLAME: &str = env!("CARGO_BIN_EXE_kflame");
const NOBODY: u32 = 65534;

/// `args` are split at spaces.
pub fn kflame(args: &str) -> Command {
    let mut command = Command::new(KFLAME);
    command.args(args.split(' '));
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn feed(command: &mut Command, input: &[u8]) -> Output {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

/// CI must have all that the tests need.
pub fn skip(why: &str) {
    assert!(env::var_os("CI").is_none(), "{why}");
    eprintln!("skipped: {why}");
}

/// One of the recordings that are kept outside the repository.
pub fn shared(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/perf");
    let path = folder.join(name);
    if !path.exists() {
        skip(&format!("{} is absent", path.display()));
        return None;
    }
    Some(path)
}

/// A temporary folder in which kflame runs.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = kflame(args);
        command
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// As [`Self::command`], but root becomes nobody, who may not reach the build folder.
    pub fn command_without_root(&self, args: &str) -> Command {
        if !rustix::process::geteuid().is_root() {
            return self.command(args);
        }
        // Copied by another process, or a test that forks meanwhile would hold it open for writing.
        printed(Command::new("cp").arg(KFLAME).arg(self.0.path()));
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new(self.path("kflame"));
        command.args(args.split(' ')).current_dir(&self.0);
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    pub fn feed(&self, args: &str, input: &[u8]) -> Output {
        feed(&mut self.command(args), input)
    }
}

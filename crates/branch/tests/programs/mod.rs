//! Builds the programs of this folder, optimised and without frame pointers, and steps them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use kflame_branch::step::{self, Stepped};
use tempfile::TempDir;

pub struct Program {
    pub path: PathBuf,
    pub folder: TempDir,
}

pub struct Execution {
    /// The perf.data, which lasts as long as the program.
    pub data: PathBuf,
    pub stepped: Stepped,
    pub output: String,
}

impl Program {
    pub fn build(source: &str) -> Self {
        let (name, language) = source.split_once('.').unwrap();
        // The dynamic linker takes many steps, and so does a plain static program's first throw.
        let linking: &[&str] = match name {
            "lazy_binding" => &["-Wl,-z,lazy"],
            "counted" => &["-static", "-nostdlib"],
            "exceptions" => &["-static-pie", "-fPIE"],
            _ => &["-static"],
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../branch/tests/programs");
        let mut compiler = Command::new(if language == "cc" { "g++" } else { "gcc" });
        compiler.args(["-O2", "-fomit-frame-pointer", "-Wall", "-Werror"]);
        compiler.args(["-pthread", "-Wl,--build-id"]).args(linking);
        compiler.arg(sources.join(source)).arg("-o").arg(&path);
        assert!(compiler.status().unwrap().success(), "{compiler:?}");
        Self { path, folder }
    }

    /// It has no environment, which libc would take many steps to read.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(arguments).env_clear();
        command
    }

    pub fn step(&self, arguments: &[&str]) -> Execution {
        let [data, output] = ["perf.data", "output"].map(|it| self.folder.path().join(it));
        let mut command = self.command(arguments);
        command.stdout(File::create(&output).unwrap());
        let file = File::create(&data).unwrap();
        Execution {
            stepped: step::record(command, &file).unwrap(),
            output: fs::read_to_string(output).unwrap(),
            data,
        }
    }
}

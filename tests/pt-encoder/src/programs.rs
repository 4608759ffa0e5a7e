//! Builds a C or C++ program and records it by single steps.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use kflame_branch::step;

/// A program whose calls all return, in rounds that [`crate::encode_repeated`] can repeat.
pub const ROUNDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rounds.c");
/// The same, with some 350 instructions and 100 conditional branches to each call.
pub const BRANCHY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/branchy.c");
/// Static, since the dynamic linker takes long to step.
pub const NO_TAIL_CALLS: [&str; 3] = ["-O1", "-fno-inline", "-static"];

/// Returns the recording, which lies beside the program, and how many instructions were stepped.
pub fn stepped(source: &Path, flags: &[&str], program: &Path) -> Result<(PathBuf, u64)> {
    let is_c = source.extension().is_some_and(|it| it == "c");
    let mut compiler = Command::new(if is_c { "cc" } else { "c++" });
    compiler.args(["-pthread", "-fomit-frame-pointer"]);
    let built = compiler.args(flags).arg(source).arg("-o").arg(program);
    ensure!(built.status()?.success(), "cannot build {source:?}");
    let path = program.with_extension("bts");
    let mut command = Command::new(program);
    command.env_clear().stdout(Stdio::null());
    let stepped = step::record(command, &File::create(&path)?)?;
    ensure!(stepped.status.success(), "{program:?}: {}", stepped.status);
    Ok((path, stepped.instructions))
}

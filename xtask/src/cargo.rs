//! Building the programs that guests run.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::arch::{Arch, X86_64};
use crate::process::Run;
use crate::{cross, packages, paths};

pub const GUEST_TESTS: &str = "kflame-guest-tests";

pub fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(paths::checkout());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// `cargo test` outside a guest. Always the same packages, so that nothing is built twice.
pub fn test() -> Command {
    let mut cargo = command();
    cargo.args(["test", "--workspace", "--exclude", GUEST_TESTS]);
    cargo
}

/// Builds kflame and the workloads for release, with `more` targets, and returns the executables.
pub fn build(more: &[&str]) -> Result<Vec<PathBuf>> {
    build_for(&X86_64, more)
}

/// As `build`. Programs for another processor are static, like those that users are given.
pub fn build_for(arch: &Arch, more: &[&str]) -> Result<Vec<PathBuf>> {
    let mut cargo = if arch.is_host() {
        release()
    } else {
        static_release(arch)?
    };
    executables(cargo.arg("--bins").args(more))
}

/// The name of the program that `--test guest` has added to `programs`.
pub fn guest_test_program(programs: &[PathBuf]) -> Result<&str> {
    programs
        .iter()
        .filter_map(|path| path.file_name()?.to_str())
        .find(|name| name.starts_with("guest-"))
        .context("cargo built no test program called `guest`")
}

/// Builds a release kflame that needs no libraries, and returns its path.
pub fn static_kflame(arch: &Arch) -> Result<PathBuf> {
    packages::require(&[packages::BUILD])?;
    executables(static_release(arch)?.args(["--bin", "kflame"]))?
        .into_iter()
        .find(|program| program.ends_with("kflame"))
        .context("cargo built no kflame")
}

/// For the part of a benchmark that runs in a guest of another processor.
pub fn xtask_for(arch: &Arch) -> Result<PathBuf> {
    let mut cargo = command();
    make_static(cargo.args(["build", "--package", "xtask"]), arch)?;
    executables(&mut cargo)?
        .pop()
        .context("cargo built no xtask")
}

fn static_release(arch: &Arch) -> Result<Command> {
    let mut cargo = release();
    make_static(&mut cargo, arch)?;
    if !arch.is_host() {
        // The tests add features to libraries. With them, one build serves every task.
        cargo.args(["--test", "guest"]);
    }
    Ok(cargo)
}

fn make_static(cargo: &mut Command, arch: &Arch) -> Result<()> {
    cargo
        .args(["--target", &arch.rust_target()])
        .env(
            cross::cargo_variable(arch, "RUSTFLAGS"),
            "-Ctarget-feature=+crt-static",
        )
        // Either would take the place of those flags.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    if !arch.is_host() {
        cross::equip(cargo, arch)?;
    }
    Ok(())
}

/// Always the same packages, since they decide the features of the libraries.
fn release() -> Command {
    let mut cargo = command();
    cargo.args(["build", "--release", "--keep-going"]);
    cargo.args(["--package", "kflame", "--package", GUEST_TESTS]);
    cargo
}

fn executables(cargo: &mut Command) -> Result<Vec<PathBuf>> {
    let messages = cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .read()?;
    Ok(messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .collect())
}

/// kflame and the workloads: freshly built, or as an earlier build left them.
pub fn programs_for(arch: &Arch, no_build: bool) -> Result<Vec<PathBuf>> {
    if no_build {
        return Ok(already_built(arch));
    }
    packages::require(&[packages::BUILD])?;
    build_for(arch, &[])
}

fn already_built(arch: &Arch) -> Vec<PathBuf> {
    let triple = (!arch.is_host()).then(|| arch.rust_target());
    let target = paths::target().join(triple.unwrap_or_default());
    let mut files = paths::entries(&target.join("release")).unwrap_or_default();
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("kflame") && !name.contains('.')
    });
    files
}

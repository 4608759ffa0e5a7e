//! Building the programs that guests run.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::Value;

use crate::process::Run;
use crate::{packages, paths};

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

/// Builds kflame and the workloads for release, with `more` targets, and returns the executables.
pub fn build(more: &[&str]) -> Result<Vec<PathBuf>> {
    let messages = command()
        .args(["build", "--release", "--bins"])
        .args(["--package", "kflame", "--package", GUEST_TESTS])
        .args(more)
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
pub fn programs(no_build: bool) -> Result<Vec<PathBuf>> {
    if no_build {
        return Ok(already_built());
    }
    packages::require(&[packages::BUILD])?;
    build(&[])
}

fn already_built() -> Vec<PathBuf> {
    let mut files = paths::entries(&paths::target().join("release")).unwrap_or_default();
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("kflame") && !name.contains('.')
    });
    files
}

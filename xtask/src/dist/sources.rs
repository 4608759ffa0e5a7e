//! Building the last commit outside the checkout, in the two ways that cargo's users do.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::VERSION;
use crate::process::{self, Run};
use crate::{cargo, paths};

/// Returns a kflame from `cargo install --git`, and one from the archives of `cargo package`.
/// Neither is optimised, and the second reuses the libraries that the first has built.
pub fn build(scratch: &Path, target: &Path) -> Result<[PathBuf; 2]> {
    let clone = scratch.join("clone");
    process::command("git")
        .args(["clone", "--quiet"])
        .args([paths::checkout(), &clone])
        .run()?;
    let programs = ["kflame-from-git", "kflame-from-archives"].map(|name| scratch.join(name));
    fs::copy(install_from_git(scratch, target, &clone)?, &programs[0])?;
    fs::copy(build_archives(scratch, target, &clone)?, &programs[1])?;
    Ok(programs)
}

fn cargo_in(folder: &Path, target: &Path) -> Command {
    let mut cargo = cargo::command();
    cargo
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", target)
        .env("CARGO_INCREMENTAL", "0")
        // The archives have no profiles. With the same ones, the two builds share their work.
        .args(["--config", "profile.dev.debug=false"])
        .args(["--config", "profile.dev.package.libipt-sys.opt-level=0"]);
    cargo
}

fn install_from_git(scratch: &Path, target: &Path, clone: &Path) -> Result<PathBuf> {
    let root = scratch.join("installed");
    cargo_in(scratch, target)
        .args(["install", "--locked", "--debug", "--git"])
        .arg(format!("file://{}", clone.display()))
        .args(["kflame", "--root"])
        .arg(&root)
        .run()?;
    Ok(root.join("bin/kflame"))
}

fn build_archives(scratch: &Path, target: &Path, clone: &Path) -> Result<PathBuf> {
    let mut package = cargo_in(clone, target);
    package.args(["package", "--locked", "--no-verify"]);
    let names = published(clone)?;
    for name in &names {
        package.args(["--package", name]);
    }
    package.run()?;
    // Nothing but the archives is left to build from.
    fs::remove_dir_all(clone)?;

    let unpacked = paths::folder(&scratch.join("unpacked"))?;
    let mut build = cargo_in(&unpacked.join(format!("kflame-{VERSION}")), target);
    for name in &names {
        let stem = format!("{name}-{VERSION}");
        process::command("tar")
            .args(["--touch", "-xf"])
            .arg(target.join(format!("package/{stem}.crate")))
            .current_dir(&unpacked)
            .run()?;
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            let is_there = unpacked.join(&stem).join(file).is_file();
            ensure!(is_there, "the archive of {name} lacks {file}");
        }
        if name != "kflame" {
            // The archives stand in for the registry's copies.
            let patch = format!("patch.crates-io.{name}.path='../{stem}'");
            build.args(["--config", &patch]);
        }
    }
    build.arg("build").run()?;
    Ok(target.join("debug/kflame"))
}

fn published(workspace: &Path) -> Result<Vec<String>> {
    let metadata = cargo::command()
        .current_dir(workspace)
        .args(["metadata", "--no-deps", "--format-version", "1"])
        .read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    Ok(packages
        .filter(|package| package["publish"].is_null())
        .filter_map(|package| package["name"].as_str().map(String::from))
        .collect())
}

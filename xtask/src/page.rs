//! The tools that check the web view's JavaScript.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::paths;
use crate::process::{self, Run};

fn folder() -> PathBuf {
    paths::checkout().join("crates/views")
}

fn npm(args: &[&str]) -> Result<()> {
    process::command("npm")
        .args(args)
        .current_dir(folder())
        .run()
}

/// Installs the packages of the lock file, unless that has been done.
pub fn install_tools() -> Result<()> {
    let wanted = fs::read(folder().join("package-lock.json"))?;
    let stamp = folder().join("node_modules/.installed-lock.json");
    if fs::read(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    npm(&["ci", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    Ok(fs::write(stamp, wanted)?)
}

pub fn lint() -> Result<()> {
    install_tools()?;
    npm(&["run", "--silent", "lint"])
}

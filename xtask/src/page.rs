//! The tools that check the web view's JavaScript, and its pages from guests.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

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

/// Where the guest test `page::` leaves a folder for each kernel.
fn captures() -> PathBuf {
    paths::default_out().join("pages")
}

pub fn forget_captures() -> Result<()> {
    paths::empty_folder(&captures()).map(drop)
}

/// Opens each in Chromium. `programs` are those that the guests had.
pub fn browse_captures(programs: &[PathBuf], may_be_none: bool) -> Result<()> {
    let captures = paths::entries(&captures())?;
    ensure!(may_be_none || !captures.is_empty(), "no guest saved a page");
    let kflame = programs.iter().find(|it| it.ends_with("kflame"));
    let kflame = kflame.context("kflame was not built")?;
    for capture in captures {
        install_tools()?;
        process::command("node")
            .arg(folder().join("browser/captured.js"))
            .arg(kflame)
            .arg(paths::checkout().join("tests/driver"))
            .current_dir(capture)
            .run()?;
    }
    Ok(())
}

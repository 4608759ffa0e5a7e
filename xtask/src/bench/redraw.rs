//! How long the terminal view takes to redraw a million nodes.

use anyhow::Result;

use crate::cargo;
use crate::process::Run;

pub fn run() -> Result<()> {
    cargo::command()
        .args(["run", "--release", "--package", "kflame-views"])
        .args(["--example", "redraw"])
        .run()
}

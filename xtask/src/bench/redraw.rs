//! How long the terminal view and the page take to redraw a million nodes.

use anyhow::Result;

use crate::process::Run;
use crate::{cargo, packages, page};

pub fn run() -> Result<()> {
    packages::require(&[packages::NODE, packages::CHROMIUM])?;
    page::install_tools()?;
    let [terminal, page] = ["redraw", "redraw_page"].map(|example| {
        cargo::command()
            .args(["run", "--release", "--package", "kflame-views"])
            .args(["--example", example])
            .run()
    });
    terminal.and(page)
}

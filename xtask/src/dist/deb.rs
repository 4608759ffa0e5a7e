//! The Debian package. crates/kflame/Cargo.toml lists its contents for cargo-deb.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{VERSION, subcommand};
use crate::arch::Arch;
use crate::paths;
use crate::process::{self, Run};

const INTENDED: &str = "\
# One binary serves every distribution, and an initramfs.
kflame: statically-linked-binary
kflame: shared-library-lacks-prerequisites
kflame: embedded-library
";

/// Writes the package beside `binary`, and returns its path. `generator` is a kflame that runs on
/// this machine, to write the man pages and completions.
pub fn build(arch: &Arch, binary: &Path, copyright: &str, generator: &Path) -> Result<PathBuf> {
    let triple = arch.rust_target();
    let staged = paths::empty_folder(&paths::target().join(&triple).join("release/deb"))?;
    paths::copy_into(binary, &staged)?;
    fs::write(staged.join("copyright"), copyright)?;
    fs::write(staged.join("overrides"), INTENDED)?;
    let generate = |args: [&str; 2]| {
        let mut kflame = Command::new(generator);
        kflame
            .current_dir(&staged)
            .arg("generate")
            .args(args)
            .read()
    };
    generate(["man", "man1"])?;
    for shell in ["bash", "zsh", "fish"] {
        fs::write(staged.join(shell), generate(["completions", shell])?)?;
    }

    let commit = |format: &str| {
        let mut git = process::command("git");
        git.args(["log", "-1", &format!("--pretty=format:{format}")]);
        git.current_dir(paths::checkout()).read()
    };
    let entry = format!("kflame ({VERSION}) unstable; urgency=medium%n%n  * Built at commit %h.");
    let changelog = commit(&format!("{entry}%n%n -- %cn <%ce>  %cD%n"))?;
    fs::write(staged.join("changelog"), changelog)?;
    let mut gzip = process::command("gzip");
    gzip.args(["-9nr", "man1", "changelog"]);
    gzip.current_dir(&staged).run()?;

    let package = binary.with_file_name(format!("kflame_{VERSION}_{}.deb", arch.debian));
    subcommand("deb", &["cargo-deb@3.8.0"])?
        .args(["--package=kflame", "--no-build", "--no-strip"])
        .args(["--target", &triple, "--maintainer", &commit("%cn <%ce>")?])
        .arg("--output")
        .arg(&package)
        .env("SOURCE_DATE_EPOCH", commit("%ct")?)
        .read()?;
    Ok(package)
}

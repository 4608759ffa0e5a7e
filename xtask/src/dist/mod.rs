//! `cargo xtask dist`: a static binary and a Debian package for each architecture, tried in guests.

mod copyright;
mod deb;
mod sources;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::{Arch, X86_64};
use crate::kernel::{self, Kernel};
use crate::packages::{self, Need};
use crate::process::{self, Run};
use crate::{cargo, paths};

/// The workspace has one version.
const VERSION: &str = env!("CARGO_PKG_VERSION");

const TOOLS: &[Need] = &[Need::program("dpkg", "dpkg"), Need::program("git", "git")];

#[derive(clap::Args)]
pub struct Args {
    /// x86-64 or arm64; repeatable
    #[arg(long, default_values = ["x86-64", "arm64"], value_parser = Arch::named)]
    arch: Vec<&'static Arch>,
    #[arg(long, default_value = kernel::DEFAULT, help = kernel::CHOICES)]
    kernel: String,
    /// Also try `cargo install --git` and the `cargo package` archives of the last commit, on x86-64
    #[arg(long)]
    sources: bool,
    /// Keep the builds of --sources here, so that the next run is quicker
    #[arg(long, value_name = "DIR", requires = "sources")]
    sources_cache: Option<PathBuf>,
}

pub fn run(mut args: Args) -> Result<()> {
    packages::require(&[packages::BUILD, packages::BOOT, TOOLS])?;
    let scratch = tempfile::Builder::new().prefix("kflame-dist-").tempdir()?;
    let mut from_sources = Vec::new();
    if args.sources {
        let target = args.sources_cache.unwrap_or(scratch.path().join("target"));
        from_sources.extend(sources::build(scratch.path(), &paths::folder(&target)?)?);
        if !args.arch.iter().any(|arch| arch.is_host()) {
            args.arch.push(&X86_64);
        }
    }
    // A copy, so that one binary writes the man pages of all packages.
    let generator = stripped_kflame(&X86_64, scratch.path())?;
    for arch in args.arch {
        eprintln!("== {}", arch.debian);
        let kernel = Kernel::get_for(arch, &args.kernel)?;
        let folder = paths::empty_folder(&paths::target().join("dist").join(arch.debian))?;
        let (binary, others) = if arch.is_host() {
            paths::copy_into(&generator, &folder)?;
            (folder.join("kflame"), &from_sources[..])
        } else {
            (stripped_kflame(arch, &folder)?, &[][..])
        };
        let copyright = copyright::text(&arch.rust_target())?;
        let in_full = copyright.clone() + &copyright::common_licences()?;
        fs::write(folder.join("copyright"), in_full)?;
        let package = deb::build(arch, &binary, &copyright, &generator)?;
        trial::run(&kernel, &binary, &package, others, &folder.join("trial"))?;
        for file in [binary, package] {
            let mebibytes = fs::metadata(&file)?.len() as f64 / f64::from(1 << 20);
            println!("ok {mebibytes:>5.1} MiB  {}", file.display());
        }
    }
    Ok(())
}

/// `cargo NAME`, which is installed under target/tools on first use.
fn subcommand(name: &str, install: &[&str]) -> Result<Command> {
    let root = paths::target().join("tools");
    cargo::command()
        .args(["install", "--quiet", "--locked", "--debug", "--root"])
        .arg(&root)
        // Unoptimised, recognising the licences takes minutes.
        .args(["--config", "profile.dev.package.spdx.opt-level=3"])
        .args(install)
        .run()?;
    let mut tool = Command::new(root.join(format!("bin/cargo-{name}")));
    tool.arg(name).current_dir(paths::checkout());
    Ok(tool)
}

fn stripped_kflame(arch: &Arch, folder: &Path) -> Result<PathBuf> {
    let built = if arch.is_host() {
        relink_statically()?
    } else {
        cargo::static_kflame(arch)?
    };
    let stripped = folder.join("kflame");
    process::command(&format!("{}strip", arch.tool_prefix))
        .args(["--remove-section=.comment", "-o"])
        .args([&stripped, &built])
        .run()?;
    Ok(stripped)
}

/// Only the link differs from the usual release build, so no library is compiled twice.
fn relink_statically() -> Result<PathBuf> {
    cargo::command()
        .args(["rustc", "--release", "--package", "kflame"])
        .args(["--bin", "kflame", "--", "-Ctarget-feature=+crt-static"])
        .run()?;
    Ok(paths::target().join("release/kflame"))
}

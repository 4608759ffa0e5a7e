//! A small kernel as a driver developer builds it: frame pointers, lockdep and full preemption.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{DEFAULT, Kernel, headers, own};
use crate::apt::{self, Apt, Suite};
use crate::arch::Arch;
use crate::process::Run;
use crate::trixie::Tools;
use crate::{cross, packages, paths};

const CONFIG: &str = concat!(
    include_str!("developer.config"),
    include_str!("tests.config")
);

pub fn get(arch: &'static Arch) -> Result<Kernel> {
    ensure!(
        arch.is_host(),
        "the developer's kernel is for x86-64\n  leave out --arch, or choose another --kernel"
    );
    let pahole = headers::pahole(&Tools::for_kernels(arch)?);
    let root = paths::cached("linux-dev", CONFIG, |root| build(arch, &pahole, root))
        .context("cannot build the developer's kernel")?;
    Ok(Kernel {
        tools: vec![pahole],
        ..own::get(arch, &root.join(source()))?
    })
}

/// The name of the package, and of the folder that it unpacks to.
fn source() -> String {
    format!("linux-source-{DEFAULT}")
}

fn build(arch: &Arch, pahole: &str, root: &Path) -> Result<()> {
    packages::require(&[packages::KERNEL])?;
    eprintln!("building Linux {DEFAULT} with frame pointers and lockdep, which takes some minutes");
    let debs = paths::folder(&root.join("debs"))?;
    Apt::with(Suite::Trixie, arch, |apt| apt.download(&[source()], &debs))?;
    apt::unpack(&debs, root)?;
    Command::new("tar")
        .args(["-x", "--no-same-owner", "-f"])
        .arg(format!("usr/src/{}.tar.xz", source()))
        .current_dir(root)
        .run()?;
    fs::remove_dir_all(root.join("usr"))?;
    let config = root.join("developer.config");
    fs::write(&config, CONFIG)?;
    let all_config = format!("KCONFIG_ALLCONFIG={}", config.display());
    for goals in [[&all_config, "allnoconfig"], ["bzImage", "modules"]] {
        let mut make = cross::kbuild(arch)?;
        make.current_dir(root.join(source()))
            .arg(pahole)
            .args(goals)
            .read()?;
    }
    Ok(())
}

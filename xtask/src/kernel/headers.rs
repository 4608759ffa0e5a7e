//! Making a Debian kernel's headers fit to build modules where they lie.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::process::Run;
use crate::trixie::Tools;
use crate::{cross, packages, paths};

pub fn folder(root: &Path, release: &str) -> PathBuf {
    root.join(format!("usr/src/linux-headers-{release}"))
}

/// For `make`.
pub fn variables(arch: &Arch, tools: &Tools) -> Vec<String> {
    let compiler = tools.program(&format!("{}gcc-14", arch.tool_prefix));
    vec![format!("CC={}", compiler.display()), pahole(tools)]
}

pub fn pahole(tools: &Tools) -> String {
    format!("PAHOLE={}", tools.program("pahole").display())
}

/// The Makefile only includes another, by its installed path.
pub fn point_makefile_into(root: &Path, headers: &Path) -> Result<()> {
    let makefile = headers.join("Makefile");
    let here = format!("{}/usr/src/", root.display());
    let text = fs::read_to_string(&makefile)?.replace("/usr/src/", &here);
    Ok(fs::write(makefile, text)?)
}

/// Makes headers in `folder`, which holds vmlinux, from the source package in `source`.
pub fn prepare(
    arch: &Arch,
    release: &str,
    source: &Path,
    config: &Path,
    folder: &Path,
) -> Result<()> {
    eprintln!("making the headers of Linux {release}, which have left Debian's archive");
    packages::require(&[packages::KERNEL])?;
    // Debian's patches change no type that the test driver uses.
    let files = paths::entries(source)?;
    let upstream = files
        .iter()
        .find(|it| it.to_string_lossy().contains(".orig.tar"));
    let upstream = upstream.context("the source package holds no upstream archive")?;
    Command::new("tar")
        .args(["-x", "--strip-components=1", "--no-same-owner", "-f"])
        .arg(upstream)
        .current_dir(source)
        .run()?;
    fs::remove_file(upstream)?;
    fs::copy(config, folder.join(".config"))?;
    cross::kbuild(arch)?
        .current_dir(source)
        .arg(format!("O={}", folder.display()))
        .arg(format!("KERNELRELEASE={release}"))
        .args(variables(arch, &Tools::for_kernels(arch)?))
        .args(["olddefconfig", "modules_prepare"])
        .read()?;
    // Only a whole build lists the exported symbols. Debian's 6.18 has no symbol versions, so
    // modules load without that list.
    let makefile = folder.join("Makefile");
    let text = fs::read_to_string(&makefile)?;
    fs::write(makefile, format!("export KBUILD_MODPOST_WARN = 1\n{text}"))?;
    Ok(fs::write(folder.join("Module.symvers"), "")?)
}

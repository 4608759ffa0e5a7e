//! Building tests/driver for a guest's kernel.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::kernel::Kernel;
use crate::process::{self, Run};
use crate::{cross, packages, paths};

/// Returns the test driver's modules, which are built again if the source or the kernel changed.
pub fn build(kernel: &Kernel) -> Result<Vec<PathBuf>> {
    let source = paths::checkout().join("tests/driver");
    let Some(headers) = &kernel.headers else {
        eprintln!("warning: no test driver: {} has no headers", kernel.release);
        return Ok(Vec::new());
    };
    let name = format!("testdriver-{}", kernel.release);
    let _lock = paths::lock(&name)?;
    let mut sources = paths::entries(&source)?;
    sources.retain(|path| path.is_file());
    // A folder for each state, so that a build never changes what another xtask is about to boot.
    let folder = paths::cache()?
        .join(name)
        .join(fingerprint(kernel, &sources)?);
    let stamp = folder.join("built");
    if !stamp.exists() {
        eprintln!("building the test driver for {}", kernel.release);
        packages::require(&[packages::MODULES])?;
        if !kernel.arch.is_host() {
            packages::require(&[kernel.arch.cross_tools])?;
        }
        paths::empty_folder(&folder)?;
        for file in &sources {
            paths::copy_into(file, &folder)?;
        }
        make(kernel, headers, &folder)
            .with_context(|| format!("cannot build the test driver for {}", kernel.release))?;
        fs::write(stamp, "")?;
    }
    let mut modules = paths::entries(&folder)?;
    modules.retain(|path| path.extension().is_some_and(|ending| ending == "ko"));
    Ok(modules)
}

fn fingerprint(kernel: &Kernel, sources: &[PathBuf]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    kernel.image.metadata()?.modified()?.hash(&mut hasher);
    for file in sources {
        (file, fs::read(file)?).hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}

fn make(kernel: &Kernel, headers: &Path, folder: &Path) -> Result<()> {
    ensure!(
        !format!("{}{}", headers.display(), folder.display()).contains([' ', ':']),
        "Kbuild cannot work in a path with a space or a colon\n  set KFLAME_CACHE to another folder"
    );
    let arch = kernel.arch;
    let mut make = cross::kbuild(arch)?;
    make.current_dir(headers)
        .arg(format!("M={}", folder.display()))
        .args(["KCFLAGS=-Wall -Werror", "modules"]);
    // Debian's headers name the compiler that built the kernel. A later one does as well.
    let variables = fs::read_to_string(headers.join(".kernelvariables")).unwrap_or_default();
    let compiler = variables
        .split([')', '\n'])
        .find(|word| word.starts_with("gcc-"));
    let prefix = if arch.is_host() { "" } else { arch.tool_prefix };
    if compiler.is_some_and(|compiler| process::find(&format!("{prefix}{compiler}")).is_none()) {
        make.arg(format!("CC={prefix}gcc"));
    }
    // Debian's 6.1 leaves this tool out. Only modules that export kfuncs need it.
    if !headers
        .join("tools/bpf/resolve_btfids/resolve_btfids")
        .exists()
    {
        make.arg("RESOLVE_BTFIDS=true");
    }
    make.args(&kernel.tools).read().map(drop)
}

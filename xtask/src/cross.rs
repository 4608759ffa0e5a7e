//! Tools and libraries that build for another processor.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::apt::{self, Apt, Suite};
use crate::arch::Arch;
use crate::process::Run;
use crate::{packages, paths};

/// The C libraries that libbpf links. The others are built from their crates' source.
const LIBRARIES: [&str; 2] = ["libelf-dev", "zlib1g-dev"];

/// Sets up what is missing, and tells `cargo` where it is.
pub fn equip(cargo: &mut Command, arch: &Arch) -> Result<()> {
    packages::require(&[arch.cross_tools])?;
    let target = arch.rust_target();
    add_rust_target(&target)?;
    let usr = libraries(arch)?.join("usr");
    let compiler = format!("{}gcc", arch.tool_prefix);
    // Variables that name the target leave the build scripts' own builds alone.
    let suffix = target.replace('-', "_");
    cargo
        .env(cargo_variable(arch, "LINKER"), &compiler)
        .env(format!("CC_{suffix}"), &compiler)
        .env(
            format!("CFLAGS_{suffix}"),
            format!("-I{}/include", usr.display()),
        )
        .env(
            format!("LIBBPF_SYS_LIBRARY_PATH_{suffix}"),
            usr.join("lib").join(arch.tool_prefix.trim_end_matches('-')),
        );
    Ok(())
}

/// The name of the variable for one of cargo's settings of a target.
pub fn cargo_variable(arch: &Arch, setting: &str) -> String {
    let target = arch.rust_target().replace('-', "_").to_uppercase();
    format!("CARGO_TARGET_{target}_{setting}")
}

/// `make`, for a kernel's tree or headers.
pub fn kbuild(arch: &Arch) -> Result<Command> {
    let mut make = Command::new("make");
    make.arg(format!("-j{}", std::thread::available_parallelism()?));
    if !arch.is_host() {
        // Kbuild names an architecture by its folder.
        let name = arch.image_in_tree.split('/').nth(1).unwrap_or_default();
        make.arg(format!("ARCH={name}"))
            .arg(format!("CROSS_COMPILE={}", arch.tool_prefix));
    }
    Ok(make)
}

fn add_rust_target(target: &str) -> Result<()> {
    let folder = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--print", "target-libdir", "--target", target])
        .read()?;
    if Path::new(folder.trim_end()).exists() {
        return Ok(());
    }
    eprintln!("installing Rust's standard library for {target}");
    Command::new("rustup")
        .args(["target", "add", target])
        .read()
        .with_context(|| format!("cannot get Rust's standard library for {target}"))
        .map(drop)
}

fn libraries(arch: &Arch) -> Result<PathBuf> {
    let name = format!("libraries-{}", arch.debian);
    paths::cached(&name, &LIBRARIES.join(" "), |root| {
        eprintln!("downloading {} for {}", LIBRARIES.join(" "), arch.debian);
        let debs = paths::folder(&root.join("debs"))?;
        Apt::with(Suite::Bookworm, arch, |apt| apt.download(&LIBRARIES, &debs))?;
        apt::unpack(&debs, root)
    })
    .with_context(|| format!("cannot get the C libraries for {}", arch.debian))
}

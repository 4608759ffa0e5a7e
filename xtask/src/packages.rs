//! What each task needs from the system, and installing what is missing.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::arch::GUEST;
use crate::process::{self, Run};

/// A program or file, and the package that has it.
#[derive(Clone, Copy)]
pub struct Need {
    /// A program's name, or a file's absolute path.
    pub what: &'static str,
    debian: &'static str,
    ubuntu: &'static str,
}

pub const BUILD: &[Need] = &[
    Need::program("cc", "build-essential"),
    Need::program("make", "make"),
    Need::program("pkg-config", "pkg-config"),
    Need::program("clang", "clang"),
    Need::file("/usr/include/libelf.h", "libelf-dev"),
    Need::file("/usr/include/zlib.h", "zlib1g-dev"),
];

pub const BOOT: &[Need] = &[
    GUEST.qemu,
    Need::program("swtpm", "swtpm"),
    Need::program("busybox", "busybox-static"),
    Need::program("modprobe", "kmod"),
    Need::program("xz", "xz-utils"),
    Need::program("zstd", "zstd"),
];

pub const MODULES: &[Need] = &[
    Need::program("gcc", "build-essential"),
    Need::program("make", "make"),
    Need::program("pahole", "pahole"),
    Need::file("/usr/include/libelf.h", "libelf-dev"),
];

impl Need {
    pub const fn program(what: &'static str, package: &'static str) -> Self {
        Self {
            what,
            debian: package,
            ubuntu: package,
        }
    }

    pub const fn file(path: &'static str, package: &'static str) -> Self {
        Self::program(path, package)
    }

    fn is_met(&self) -> bool {
        if self.what.starts_with('/') {
            return Path::new(self.what).exists();
        }
        // The initramfs has no libraries, so a dynamic busybox is of no use.
        process::find(self.what).is_some_and(|path| {
            self.what != "busybox"
                || Command::new("ldd")
                    .arg(path)
                    .read()
                    .map_or(true, |libraries| !libraries.contains(".so"))
        })
    }

    fn package(&self) -> &'static str {
        if is_like("ubuntu") {
            self.ubuntu
        } else {
            self.debian
        }
    }
}

/// Whether this system is the named distribution, or derives from it.
pub fn is_like(distribution: &str) -> bool {
    std::fs::read_to_string("/etc/os-release")
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")))
        .any(|ids| ids.split(['"', ' ']).any(|id| id == distribution))
}

pub fn has_apt() -> bool {
    is_like("debian") || is_like("ubuntu")
}

/// Installs whatever is missing on Debian and Ubuntu. Elsewhere the error names it.
pub fn require(groups: &[&[Need]]) -> Result<()> {
    let mut missing = groups.concat();
    missing.retain(|need| !need.is_met());
    if missing.is_empty() {
        return Ok(());
    }
    if !has_apt() {
        bail!(
            "this system lacks:{}\n  install them with its package manager, and try again",
            list(&missing)
        );
    }
    let mut packages: Vec<_> = missing.iter().map(Need::package).collect();
    packages.sort_unstable();
    packages.dedup();
    install(&packages).with_context(|| format!("cannot install {}", packages.join(" ")))?;
    missing.retain(|need| !need.is_met());
    ensure!(
        missing.is_empty(),
        "still missing after installing:{}",
        list(&missing)
    );
    Ok(())
}

fn list(needs: &[Need]) -> String {
    let line = |need: &Need| format!("\n  {} (in Debian's {})", need.what, need.debian);
    needs.iter().map(line).collect()
}

fn install(packages: &[&str]) -> Result<()> {
    eprintln!("installing {}", packages.join(" "));
    let install = || {
        apt_get()?
            .args(["install", "--yes", "--no-install-recommends"])
            .args(packages)
            .read()
    };
    // A fresh machine has no package lists, and an old one has lists of files that are gone.
    if install().is_err() {
        // One unreachable source fails the update, though the others may be enough.
        if let Err(error) = apt_get()?.arg("update").read() {
            eprintln!("warning: {error:#}");
        }
        install()?;
    }
    Ok(())
}

fn apt_get() -> Result<Command> {
    let mut command = if process::is_root() {
        Command::new("env")
    } else {
        let sudo = process::find("sudo")
            .context("this is not root and there is no sudo; install them as root with apt-get")?;
        let mut sudo = Command::new(sudo);
        sudo.arg("env");
        sudo
    };
    command
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
        .args(["-o", "DPkg::Lock::Timeout=600"])
        .stdin(Stdio::null());
    Ok(command)
}

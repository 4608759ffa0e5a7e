//! What each task needs from the system, and installing what is missing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::paths;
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
    Need::program("cmake", "cmake"),
    Need::file("/usr/include/libelf.h", "libelf-dev"),
    Need::file("/usr/include/zlib.h", "zlib1g-dev"),
];

pub const BOOT: &[Need] = &[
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
    Need::program("xz", "xz-utils"),
    Need::program("zstd", "zstd"),
    Need::file("/usr/include/libelf.h", "libelf-dev"),
];

/// What a kernel's own build needs besides.
pub const KERNEL: &[Need] = &[
    Need::program("bc", "bc"),
    Need::program("bison", "bison"),
    Need::program("flex", "flex"),
    Need::file("/usr/include/dwarf.h", "libdw-dev"),
    Need::file("/usr/include/libelf.h", "libelf-dev"),
    Need::file("/usr/include/openssl/ssl.h", "libssl-dev"),
];

pub const LINT: &[Need] = &[
    Need::program("git", "git"),
    Need::program("clang-format", "clang-format"),
];

/// What Google's pprof is built from, to read the files that kflame saves.
pub const PPROF: &[Need] = &[
    Need::program("go", "golang-go"),
    Need::file(
        "/usr/share/gocode/src/github.com/google/pprof/pprof.go",
        "golang-github-google-pprof-dev",
    ),
];

pub const PERF: &[Need] = &[Need::program("perf", "linux-perf").on_ubuntu("linux-tools-generic")];

/// The disassembler that kflame's is compared with.
pub const LLVM: &[Need] = &[Need::program("llvm-objdump", "llvm")];

pub const NODE: &[Need] = &[Need::program("node", "nodejs"), Need::program("npm", "npm")];

/// For the tests that name the stubs of another architecture.
pub const ARM64_GCC: &[Need] = &[Need::program(
    "aarch64-linux-gnu-gcc",
    "gcc-aarch64-linux-gnu",
)];

pub const PIP: &[Need] = &[Need::program("pip3", "python3-pip")];

pub const CHROMIUM: &[Need] = &[Need::program("chromium", "chromium")];

pub const TMUX: &[Need] = &[Need::program("tmux", "tmux")];

pub const TPM_TOOLS: &[Need] = &[Need::program("tpm2_getrandom", "tpm2-tools")];

/// The tracer that kflame is compared with, and what sets the stage for it.
pub const PEERS: &[Need] = &[
    Need::program("bpftrace", "bpftrace"),
    Need::program("ip", "iproute2"),
    Need::program("unshare", "util-linux"),
];

/// The other programs that guest tests run.
pub const GUEST_TOOLS: &[Need] = &[
    Need::program("bpftool", "bpftool").on_ubuntu("linux-tools-generic"),
    Need::program("perf", "linux-perf").on_ubuntu("linux-tools-generic"),
    Need::program("ping", "iputils-ping"),
    Need::program("setcap", "libcap2-bin"),
    Need::program("strace", "strace"),
    Need::program("tmux", "tmux"),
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

    const fn on_ubuntu(self, ubuntu: &'static str) -> Self {
        Self { ubuntu, ..self }
    }

    fn is_met(&self) -> bool {
        if self.ubuntu != self.debian && is_like("ubuntu") {
            return ubuntu_kernel_tools().is_some();
        }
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

/// Where Ubuntu keeps perf and bpftool. Those on its PATH only look for the running kernel's.
pub fn ubuntu_kernel_tools() -> Option<PathBuf> {
    let folders = paths::entries(Path::new("/usr/lib/linux-tools")).ok()?;
    folders
        .into_iter()
        .rfind(|folder| folder.join("perf").exists())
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
    let mut command = process::as_root()?;
    command
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
        .args(["-o", "DPkg::Lock::Timeout=600"])
        .stdin(Stdio::null());
    Ok(command)
}

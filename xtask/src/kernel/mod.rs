//! Kernels for guests: Debian's, a developer's build, or the user's own.

mod debian;
mod developer;
mod headers;
pub mod image;
mod own;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::arch::{Arch, X86_64};
use crate::process::{self, Run};

pub const DEFAULT: &str = "7.3";
pub const DEVELOPER: &str = "dev";
/// What `--kernel` takes, for its help.
pub const CHOICES: &str =
    "6.1, 6.12, 6.18, 7.3, 7.3-rt, dev, or the path of a kernel image or build tree";

pub struct Kernel {
    pub arch: &'static Arch,
    /// As `uname -r` prints it.
    pub release: String,
    pub image: PathBuf,
    /// The folder that holds lib/modules/RELEASE, if the kernel has modules.
    pub module_root: Option<PathBuf>,
    /// The folder to build modules against, if there is one.
    pub headers: Option<PathBuf>,
    /// Variables for `make` that name the tools which built it, if they are not the system's.
    pub tools: Vec<String>,
}

impl Kernel {
    /// The x86-64 kernel that `--kernel` names.
    pub fn get(choice: &str) -> Result<Self> {
        Self::get_for(&X86_64, choice)
    }

    /// Finds the kernel that `--kernel` names, and downloads it if need be.
    pub fn get_for(arch: &'static Arch, choice: &str) -> Result<Self> {
        if let Some(build) = debian::BUILDS.iter().find(|it| it.name == choice) {
            return debian::get(arch, build);
        }
        if choice == DEVELOPER {
            return developer::get(arch);
        }
        match Path::new(choice).canonicalize() {
            Ok(path) => own::get(arch, &path),
            Err(error) => {
                bail!("cannot use the kernel `{choice}`: {error}\n  --kernel takes {CHOICES}")
            }
        }
    }

    pub fn modules(&self) -> Option<PathBuf> {
        let root = self.module_root.as_ref()?;
        Some(root.join("lib/modules").join(&self.release))
    }
}

/// Copies a file, unpacking it if it is compressed in one of the ways that kernels use.
pub fn decompress(from: &Path, to: &Path) -> Result<()> {
    let bytes = std::fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    let program = match bytes[..] {
        [0xfd, b'7', b'z', ..] => "xz",
        [0x28, 0xb5, 0x2f, ..] => "zstd",
        [0x1f, 0x8b, ..] => "gzip",
        _ => return Ok(std::fs::write(to, bytes)?),
    };
    process::command(program)
        .arg("-dc")
        .stdin(File::open(from)?)
        .stdout(File::create(to)?)
        .run()
}

//! Kernels for guests: Debian's, or the user's own.

mod debian;
pub mod image;
mod own;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::arch::{Arch, X86_64};
use crate::process::{self, Run};

/// The series of Debian kernels that kflame is tested on.
pub const SERIES: [&str; 2] = ["6.1", "6.12"];
pub const DEFAULT: &str = SERIES[1];

pub struct Kernel {
    pub arch: &'static Arch,
    /// As `uname -r` prints it.
    pub release: String,
    pub image: PathBuf,
    /// The folder that holds lib/modules/RELEASE, if the kernel has modules.
    pub module_root: Option<PathBuf>,
    /// The folder to build modules against, if there is one.
    pub headers: Option<PathBuf>,
}

impl Kernel {
    /// The x86-64 kernel that `--kernel` names.
    pub fn get(choice: &str) -> Result<Self> {
        Self::get_for(&X86_64, choice)
    }

    /// Finds the kernel that `--kernel` names, and downloads it if need be.
    pub fn get_for(arch: &'static Arch, choice: &str) -> Result<Self> {
        if SERIES.contains(&choice) {
            return debian::get(arch, choice);
        }
        match Path::new(choice).canonicalize() {
            Ok(path) => own::get(arch, &path),
            Err(error) => bail!(
                "cannot use the kernel `{choice}`: {error}\n  \
                 --kernel takes {}, a kernel image or a build tree",
                SERIES.join(", ")
            ),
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

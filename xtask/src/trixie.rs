//! Debian 13's programs, unpacked in the cache. They run on its own libraries, so on any system.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::apt::{self, Suite};
use crate::arch::{Arch, X86_64};
use crate::{paths, process};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// A folder laid out as a root, whose programs can be run where they lie.
pub struct Tools {
    pub root: PathBuf,
}

impl Tools {
    /// The compiler and the pahole that Debian builds its newer kernels with, and the libraries of
    /// Kbuild's programs.
    pub fn for_kernels(arch: &Arch) -> Result<Self> {
        let compiler = format!("gcc-14-{}", arch.tool_prefix.trim_end_matches('-'));
        let packages = [&compiler.replace('_', "-"), "pahole", "libssl3t64"];
        Self::get(&format!("compiler-{}", arch.debian), &packages)
    }

    pub fn get(name: &str, packages: &[&str]) -> Result<Self> {
        let list = packages.join(" ");
        // The scripts hold the folder's path.
        let state = format!("{list} in {}", paths::cache()?.display());
        let root = paths::cached(name, &state, |root| {
            eprintln!("downloading Debian 13's {list}");
            apt::make_root(Suite::Trixie, &X86_64, packages, root)?;
            Self { root: root.into() }.adopt(root)
        });
        let root = root.with_context(|| format!("cannot get Debian 13's {list}"))?;
        Ok(Self { root })
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.root.join("usr/bin").join(name)
    }

    /// Puts a script in the place of each program under `path`, which runs it on these libraries.
    pub fn adopt(&self, path: &Path) -> Result<()> {
        let kind = path.symlink_metadata()?;
        if kind.is_dir() {
            return paths::entries(path)?
                .iter()
                .try_for_each(|it| self.adopt(it));
        }
        let is_library = path
            .file_name()
            .is_some_and(|it| it.to_string_lossy().contains(".so"));
        if !kind.is_file() || kind.permissions().mode() & 0o100 == 0 || is_library {
            return Ok(());
        }
        let mut magic = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut magic)?;
        if magic != b"\x7fELF" {
            return Ok(());
        }
        let program = path.with_added_extension("elf");
        fs::rename(path, &program)?;
        let libraries = self.root.join(LIBRARIES);
        let [program, libraries] =
            [program, libraries].map(|it| process::quote(&it.to_string_lossy()));
        // gcc and modpost find their parts by the name that they were called by.
        let script = format!(
            "#!/bin/sh\nexec {libraries}/ld-linux-x86-64.so.2 --library-path {libraries} \
             --argv0 \"$0\" {program} \"$@\"\n"
        );
        fs::write(path, script)?;
        Ok(fs::set_permissions(path, kind.permissions())?)
    }
}

//! Debian's programs, unpacked for guests that cannot run the host's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::apt::{self, Suite};
use crate::arch::Arch;
use crate::paths;

/// A shell with its usual tools, and what the guest tests run.
const PACKAGES: &str = "base-files base-passwd bash binutils bpftool bpftrace busybox-static \
    coreutils dash diffutils findutils grep gzip iproute2 iputils-ping kmod libc-bin linux-perf \
    mawk mount ncurses-base procps sed strace tar tmux util-linux";

/// The root of the guest's programs, unless that is the host's.
pub fn get(arch: &Arch) -> Result<Option<PathBuf>> {
    if arch.is_host() {
        return Ok(None);
    }
    let name = format!("userland-{}", arch.debian);
    paths::cached(&name, PACKAGES, |root| fetch(arch, root))
        .with_context(|| format!("cannot get Debian's programs for {}", arch.debian))
        .map(Some)
}

fn fetch(arch: &Arch, root: &Path) -> Result<()> {
    eprintln!("downloading Debian's programs for {}", arch.debian);
    let packages: Vec<_> = PACKAGES.split(' ').collect();
    apt::make_root(Suite::Bookworm, arch, &packages, root)?;

    // The packages' scripts cannot run here. This is what guests need of them.
    for file in ["passwd", "group"] {
        let master = root.join(format!("usr/share/base-passwd/{file}.master"));
        fs::copy(master, root.join("etc").join(file))?;
    }
    symlink("mawk", root.join("usr/bin/awk"))?;
    paths::folder(&root.join("usr/lib/modules")).map(drop)
}

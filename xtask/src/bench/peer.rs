//! The bpftrace that kflame is compared with: on each kernel, one of the same age.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::apt::{self, Suite};
use crate::arch::Arch;
use crate::{packages, paths, process};

/// Tells the xtask that measures where the newest bpftrace is unpacked.
const VARIABLE: &str = "KFLAME_PEER";
/// Older kernels get the system's own bpftrace.
const FIRST_NEW_KERNEL: (u32, u32) = (6, 13);

fn version_of(release: &str) -> (u32, u32) {
    let mut numbers = release.split('.').map(|it| it.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

pub fn running_release() -> String {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease");
    release.unwrap_or_default().trim().to_owned()
}

/// Gets the peer for a kernel, and returns the setting for `env` that leads to it.
pub fn prepare(arch: &Arch, release: &str) -> Result<String> {
    if version_of(release) < FIRST_NEW_KERNEL {
        packages::require(&[packages::PEERS])?;
        return Ok(format!("{VARIABLE}="));
    }
    let root = paths::cached(&format!("peer-{}", arch.debian), "bpftrace", |root| {
        eprintln!("downloading the bpftrace of Debian's testing");
        apt::make_root(Suite::Forky, arch, &["bpftrace"], root)
    });
    let root = root.context("cannot get the newest bpftrace")?;
    Ok(format!("{VARIABLE}={}", root.display()))
}

fn unpacked() -> Option<PathBuf> {
    env::var_os(VARIABLE)
        .filter(|it| !it.is_empty())
        .map(PathBuf::from)
}

pub fn bpftrace() -> Command {
    let Some(root) = unpacked() else {
        return process::command("bpftrace");
    };
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH));
    let loader = match cfg!(target_arch = "aarch64") {
        true => "ld-linux-aarch64.so.1",
        false => "ld-linux-x86-64.so.2",
    };
    let mut command = Command::new(libraries.join(loader));
    command.arg("--library-path").arg(libraries);
    command.arg(root.join("usr/bin/bpftrace"));
    command
}

/// The start of a program whose globs may match functions that cannot be hooked.
pub fn past_missing_probes() -> &'static str {
    match unpacked() {
        Some(_) => "config = { missing_probes = warn }\n",
        None => "",
    }
}

/// What this bpftrace calls fentry and fexit.
pub fn fentry_and_fexit() -> (&'static str, &'static str) {
    match unpacked() {
        Some(_) => ("fentry", "fexit"),
        None => ("kfunc", "kretfunc"),
    }
}

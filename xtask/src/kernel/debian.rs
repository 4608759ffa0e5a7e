//! Debian 12's kernels, unpacked in the cache.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Kernel, decompress};
use crate::apt::{self, Apt};
use crate::arch::{Arch, X86_64};
use crate::process::{self, Run};
use crate::{packages, paths};

pub fn get(arch: &'static Arch, series: &str) -> Result<Kernel> {
    let name = format!("linux-{series}-{}", arch.debian);
    let root = paths::cache()?.join(&name);
    let _lock = paths::lock(&name)?;
    // Written last, so that an interrupted download starts again.
    let stamp = root.join("release");
    if !stamp.exists() {
        let release = fetch(arch, series, &root)
            .with_context(|| format!("cannot get Debian's Linux {series}"))?;
        fs::write(&stamp, release)?;
    }
    let release = fs::read_to_string(&stamp)?;
    point_makefile_into(arch, &root, &release)?;
    Ok(Kernel {
        arch,
        image: image(&root, &release),
        headers: Some(headers(&root, &release)),
        module_root: Some(root),
        release,
    })
}

fn image(root: &Path, release: &str) -> PathBuf {
    root.join(format!("boot/vmlinuz-{release}"))
}

fn headers(root: &Path, release: &str) -> PathBuf {
    root.join(format!("usr/src/linux-headers-{release}"))
}

fn fetch(arch: &Arch, series: &str, root: &Path) -> Result<String> {
    ensure!(
        packages::has_apt(),
        "that needs Debian or Ubuntu\n  give a kernel of your own with --kernel PATH"
    );
    eprintln!("downloading Debian's Linux {series}");
    paths::empty_folder(root)?;
    let debs = root.join("debs");
    let (release, tools) = Apt::with(arch, |apt| download(apt, arch, series, &debs))?;
    // Kbuild's programs run here, whatever they build for.
    Apt::with(&X86_64, |apt| apt.download(&tools, &debs))?;

    eprintln!("unpacking Linux {release}");
    apt::unpack(&debs, root)?;
    if !root.join("lib").exists() {
        symlink("usr/lib", root.join("lib"))?;
    }
    let mut depmod = process::command("depmod");
    depmod.arg("-b").arg(root).arg(&release).read()?;

    // Kbuild gives a module BTF only if it finds the kernel's own, in vmlinux.
    let vmlinux = headers(root, &release).join("vmlinux");
    if !vmlinux.exists() {
        let image = fs::read(image(root, &release))?;
        let packed = root.join("vmlinux.packed");
        let payload = (arch.payload)(&image).context("its image holds no BTF")?;
        fs::write(&packed, payload)?;
        decompress(&packed, &vmlinux)?;
        fs::remove_file(packed)?;
    }
    Ok(release)
}

/// Returns the release, and the packages of Kbuild's programs, which are left to download.
fn download(apt: &Apt, arch: &Arch, series: &str, folder: &Path) -> Result<(String, Vec<String>)> {
    // Headers leave the archive sooner than images do, so they decide.
    let names = apt.names_starting(&format!("linux-headers-{series}."))?;
    let release = newest_release(arch, &names).context("apt lists no such kernel")?;
    let headers = format!("linux-headers-{release}");
    let (tools, mut packages): (Vec<_>, Vec<_>) = apt
        .dependencies(&headers)?
        .into_iter()
        .partition(|name| name.starts_with("linux-kbuild-"));
    packages.retain(|name| name.starts_with("linux-headers-"));
    packages.extend([headers, format!("linux-image-{release}")]);
    apt.download(&packages, &paths::empty_folder(folder)?)?;
    Ok((release.to_owned(), tools))
}

/// Picks from package names the newest of Debian 12's general-purpose kernels.
fn newest_release<'a>(arch: &Arch, names: &'a str) -> Option<&'a str> {
    names
        .lines()
        .filter_map(|name| {
            let release = name.strip_prefix("linux-headers-")?;
            let version = release.strip_suffix(arch.debian)?.strip_suffix('-')?;
            let numbers = version.trim_end_matches("+deb12").split(['.', '-']);
            let numbers: Option<Vec<u32>> = numbers.map(|number| number.parse().ok()).collect();
            Some((numbers?, release))
        })
        .max()
        .map(|(_, release)| release)
}

/// The headers' Makefile is one line that includes another by its installed path.
fn point_makefile_into(arch: &Arch, root: &Path, release: &str) -> Result<()> {
    let makefile = headers(root, release).join("Makefile");
    let common = headers(root, &release.replace(arch.debian, "common"));
    let line = format!("include {}/Makefile\n", common.display());
    if fs::read_to_string(&makefile)? != line {
        fs::write(makefile, line)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{X86_64, newest_release};

    #[test]
    fn releases_are_ordered_by_number() {
        let names = "linux-headers-6.1.0-9-amd64\nlinux-headers-6.1.0-50-amd64\n";
        assert_eq!(newest_release(&X86_64, names), Some("6.1.0-50-amd64"));
    }

    #[test]
    fn other_flavours_and_other_debians_are_passed_over() {
        let names = "linux-headers-6.12.9+deb12-amd64\nlinux-headers-6.12.10+deb12-rt-amd64\n\
                     linux-headers-6.12.10+deb12-common\nlinux-headers-6.12.11+deb13-amd64\n";
        assert_eq!(newest_release(&X86_64, names), Some("6.12.9+deb12-amd64"));
        assert_eq!(newest_release(&X86_64, ""), None);
    }
}

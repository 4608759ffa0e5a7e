//! Debian 12's kernels, unpacked in the cache.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::apt::Apt;
use super::{Kernel, decompress};
use crate::arch::GUEST;
use crate::process::{self, Run};
use crate::{packages, paths};

pub fn get(series: &str) -> Result<Kernel> {
    let name = format!("linux-{series}-{}", GUEST.debian);
    let root = paths::cache()?.join(&name);
    let _lock = paths::lock(&name)?;
    // Written last, so that an interrupted download starts again.
    let stamp = root.join("release");
    if !stamp.exists() {
        let release =
            fetch(series, &root).with_context(|| format!("cannot get Debian's Linux {series}"))?;
        fs::write(&stamp, release)?;
    }
    let release = fs::read_to_string(&stamp)?;
    point_makefile_into(&root, &release)?;
    Ok(Kernel {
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

fn fetch(series: &str, root: &Path) -> Result<String> {
    ensure!(
        packages::has_apt(),
        "that needs Debian or Ubuntu\n  give a kernel of your own with --kernel PATH"
    );
    eprintln!("downloading Debian's Linux {series}");
    paths::empty_folder(root)?;
    let debs = root.join("debs");
    // The system's lists may be stale, or those of another release.
    let release = download(&Apt::system(), series, &debs)
        .or_else(|_| download(&Apt::private(&root.join("apt"))?, series, &debs))?;

    eprintln!("unpacking Linux {release}");
    for deb in paths::entries(&debs)? {
        Command::new("dpkg-deb")
            .arg("-x")
            .arg(deb)
            .arg(root)
            .run()?;
    }
    fs::remove_dir_all(&debs)?;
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
        let payload = (GUEST.payload)(&image).context("its image holds no vmlinux")?;
        fs::write(&packed, payload)?;
        decompress(&packed, &vmlinux)?;
        fs::remove_file(packed)?;
    }
    Ok(release)
}

fn download(apt: &Apt, series: &str, folder: &Path) -> Result<String> {
    // Headers leave the archive sooner than images do, so they decide.
    let names = apt.names_starting(&format!("linux-headers-{series}."))?;
    let release = newest_release(&names).context("apt lists no such kernel")?;
    let headers = format!("linux-headers-{release}");
    let mut packages = apt.dependencies(&headers)?;
    packages.retain(|name| name.starts_with("linux-headers-") || name.starts_with("linux-kbuild-"));
    packages.extend([headers, format!("linux-image-{release}")]);
    apt.download(&packages, &paths::empty_folder(folder)?)?;
    Ok(release.to_owned())
}

/// Picks from package names the newest of Debian 12's general-purpose kernels.
fn newest_release(names: &str) -> Option<&str> {
    names
        .lines()
        .filter_map(|name| {
            let release = name.strip_prefix("linux-headers-")?;
            let version = release.strip_suffix(GUEST.debian)?.strip_suffix('-')?;
            let numbers = version.trim_end_matches("+deb12").split(['.', '-']);
            let numbers: Option<Vec<u32>> = numbers.map(|number| number.parse().ok()).collect();
            Some((numbers?, release))
        })
        .max()
        .map(|(_, release)| release)
}

/// The headers' Makefile is one line that includes another by its installed path.
fn point_makefile_into(root: &Path, release: &str) -> Result<()> {
    let makefile = headers(root, release).join("Makefile");
    let common = headers(root, &release.replace(GUEST.debian, "common"));
    let line = format!("include {}/Makefile\n", common.display());
    if fs::read_to_string(&makefile)? != line {
        fs::write(makefile, line)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::newest_release;

    #[test]
    fn releases_are_ordered_by_number() {
        let names = "linux-headers-6.1.0-9-amd64\nlinux-headers-6.1.0-50-amd64\n";
        assert_eq!(newest_release(names), Some("6.1.0-50-amd64"));
    }

    #[test]
    fn other_flavours_and_other_debians_are_passed_over() {
        let names = "linux-headers-6.12.9+deb12-amd64\nlinux-headers-6.12.10+deb12-rt-amd64\n\
                     linux-headers-6.12.10+deb12-common\nlinux-headers-6.12.11+deb13-amd64\n";
        assert_eq!(newest_release(names), Some("6.12.9+deb12-amd64"));
        assert_eq!(newest_release(""), None);
    }
}

//! Debian's kernels, unpacked in the cache.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Kernel, decompress, headers};
use crate::apt::{self, Apt, Suite};
use crate::arch::{Arch, X86_64};
use crate::process::{self, Run};
use crate::trixie::Tools;
use crate::{packages, paths};

pub struct Build {
    /// As `--kernel` takes it: a series, and perhaps a feature set.
    pub name: &'static str,
    suite: Suite,
}

pub const BUILDS: [Build; 5] = [
    Build::new("6.1", Suite::Bookworm),
    Build::new("6.12", Suite::Bookworm),
    Build::new("6.18", Suite::Trixie),
    Build::new("7.3", Suite::Trixie),
    Build::new("7.3-rt", Suite::Trixie),
];

impl Build {
    const fn new(name: &'static str, suite: Suite) -> Self {
        Self { name, suite }
    }

    fn series(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    /// Picks the newest release from names of packages that start with `prefix`.
    fn newest_release<'a>(&self, arch: &Arch, prefix: &str, names: &'a str) -> Option<&'a str> {
        let flavour = format!("{}-{}", &self.name[self.series().len()..], arch.debian);
        let debian = match self.suite {
            Suite::Bookworm => "+deb12",
            Suite::Trixie => "+deb13",
            Suite::Forky => "+deb14",
        };
        let numbered = |name: &'a str| {
            let release = name.strip_prefix(prefix)?;
            let numbers = release.strip_suffix(&flavour)?.trim_end_matches(debian);
            let numbers = numbers.split(['.', '-']).map(|number| number.parse().ok());
            Some((numbers.collect::<Option<Vec<u32>>>()?, release))
        };
        let newest = names.lines().filter_map(numbered).max();
        newest.map(|(_, release)| release)
    }
}

pub fn get(arch: &'static Arch, build: &Build) -> Result<Kernel> {
    let tools = match build.suite {
        Suite::Bookworm => None,
        _ => Some(Tools::for_kernels(arch)?),
    };
    let name = format!("linux-{}-{}", build.name, arch.debian);
    // The headers hold the folder's path.
    let state = paths::cache()?.display().to_string();
    let root = paths::cached(&name, &state, |root| {
        fetch(arch, build, tools.as_ref(), root)
    })
    .with_context(|| format!("cannot get Debian's Linux {}", build.name))?;
    let release = fs::read_to_string(root.join("release"))?;
    Ok(Kernel {
        arch,
        image: boot_file(&root, &release, "vmlinuz"),
        headers: Some(headers::folder(&root, &release)),
        module_root: Some(root),
        tools: tools.map_or(Vec::new(), |it| headers::variables(arch, &it)),
        release,
    })
}

/// From 6.19 on, these lie with the modules.
fn boot_file(root: &Path, release: &str, name: &str) -> PathBuf {
    Some(root.join(format!("boot/{name}-{release}")))
        .filter(|path| path.exists())
        .unwrap_or_else(|| root.join(format!("lib/modules/{release}/{name}")))
}

fn fetch(arch: &'static Arch, build: &Build, tools: Option<&Tools>, root: &Path) -> Result<()> {
    ensure!(
        packages::has_apt(),
        "that needs Debian or Ubuntu\n  give a kernel of your own with --kernel PATH"
    );
    eprintln!("downloading Debian's Linux {}", build.name);
    let debs = root.join("debs");
    let (release, kbuild) = Apt::with(build.suite, arch, |apt| download(apt, arch, build, &debs))?;
    if let Some(kbuild) = &kbuild {
        // Kbuild's programs run here, whatever they build for.
        Apt::with(build.suite, &X86_64, |apt| apt.download(&[kbuild], &debs))?;
    }

    eprintln!("unpacking Linux {release}");
    apt::unpack(&debs, root)?;
    if !root.join("lib").exists() {
        symlink("usr/lib", root.join("lib"))?;
    }
    // Guests see only the modules' folder, where the configuration lies from 6.19 on.
    let config = root.join(format!("lib/modules/{release}/config"));
    if !config.exists() {
        fs::copy(boot_file(root, &release, "config"), &config)?;
    }
    let mut depmod = process::command("depmod");
    depmod.arg("-b").arg(root).arg(&release).read()?;

    // Kbuild gives a module BTF only if it finds the kernel's own, in vmlinux.
    let folder = paths::folder(&headers::folder(root, &release))?;
    let vmlinux = folder.join("vmlinux");
    if !vmlinux.exists() {
        let image = fs::read(boot_file(root, &release, "vmlinuz"))?;
        let packed = root.join("vmlinux.packed");
        let payload = (arch.payload)(&image).context("its image holds no BTF")?;
        fs::write(&packed, payload)?;
        decompress(&packed, &vmlinux)?;
        fs::remove_file(packed)?;
    }
    match kbuild {
        Some(kbuild) => {
            headers::point_makefile_into(root, &folder)?;
            tools.map_or(Ok(()), |it| it.adopt(&root.join("usr/lib").join(kbuild)))?;
        }
        None => {
            let source = paths::folder(&root.join("source"))?;
            let image = format!("linux-image-{release}");
            Apt::with(build.suite, arch, |apt| {
                apt.download_source("linux", &image, &source)
            })?;
            headers::prepare(arch, &release, &source, &config, &folder)?;
        }
    }
    Ok(fs::write(root.join("release"), release)?)
}

/// Returns the release, and the package of Kbuild's programs if the archive still has headers.
fn download(
    apt: &Apt,
    arch: &Arch,
    build: &Build,
    folder: &Path,
) -> Result<(String, Option<String>)> {
    let newest = |prefix: &str| -> Result<_> {
        let names = apt.names_starting(&format!("{prefix}{}.", build.series()))?;
        Ok(build
            .newest_release(arch, prefix, &names)
            .map(str::to_owned))
    };
    // Headers leave the archive sooner than images do, so they decide.
    let (release, kinds) = match newest("linux-headers-")? {
        Some(release) => (release, &["image", "headers"][..]),
        None => (
            newest("linux-image-")?.context("apt lists no such kernel")?,
            &["image"][..],
        ),
    };
    let mut packages = Vec::new();
    for package in kinds.iter().map(|kind| format!("linux-{kind}-{release}")) {
        packages.extend(apt.dependencies(&package)?);
        packages.push(package);
    }
    let kbuild = packages
        .iter()
        .find(|it| it.starts_with("linux-kbuild-"))
        .cloned();
    // 6.18's image depends on a package that has left the archive, and holds nothing that boots.
    let listed = apt.names_starting("linux-")?;
    let version = format!("-{}.", build.series());
    packages.retain(|name| {
        name.contains(&version)
            && Some(name) != kbuild.as_ref()
            && listed.lines().any(|it| it == name)
    });
    apt.download(&packages, &paths::empty_folder(folder)?)?;
    Ok((release, kbuild))
}

#[cfg(test)]
mod tests {
    use super::{BUILDS, X86_64};

    fn newest<'a>(build: &str, names: &'a str) -> Option<&'a str> {
        let build = BUILDS.iter().find(|it| it.name == build).unwrap();
        build.newest_release(&X86_64, "linux-headers-", names)
    }

    #[test]
    fn releases_are_ordered_by_number() {
        let names = "linux-headers-6.1.0-9-amd64\nlinux-headers-6.1.0-50-amd64\n";
        assert_eq!(newest("6.1", names), Some("6.1.0-50-amd64"));
    }

    #[test]
    fn other_flavours_and_other_debians_are_passed_over() {
        let names = "linux-headers-6.12.9+deb12-amd64\nlinux-headers-6.12.10+deb12-rt-amd64\n\
                     linux-headers-6.12.10+deb12-common\nlinux-headers-6.12.11+deb13-amd64\n";
        assert_eq!(newest("6.12", names), Some("6.12.9+deb12-amd64"));
        assert_eq!(newest("6.12", ""), None);
    }

    #[test]
    fn a_feature_set_is_a_kernel_of_its_own() {
        let names = "linux-headers-7.3.8+deb13-amd64\nlinux-headers-7.3.4+deb13-rt-amd64\n";
        assert_eq!(newest("7.3-rt", names), Some("7.3.4+deb13-rt-amd64"));
    }
}

//! Finding and downloading Debian's packages without installing them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::packages::{self, Need};
use crate::paths;
use crate::process::Run;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    /// Debian 12
    Bookworm,
    /// Debian 13, with its backports and their source
    Trixie,
    /// Debian's testing, for the newest tracers
    Forky,
}

impl Suite {
    fn name(self) -> &'static str {
        match self {
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
            Self::Forky => "forky",
        }
    }

    fn sources(self) -> String {
        let line = |kind, archive, pocket| {
            let url = format!("http://deb.debian.org/{archive}");
            format!(
                "{kind} [signed-by={KEYRING}] {url} {}{pocket} main\n",
                self.name()
            )
        };
        let more = match self {
            Self::Bookworm => line("deb", "debian-security", "-security"),
            Self::Trixie => ["deb", "deb-src"]
                .map(|kind| line(kind, "debian", "-backports"))
                .concat(),
            Self::Forky => String::new(),
        };
        line("deb", "debian", "") + &more
    }
}

pub struct Apt {
    config: Option<PathBuf>,
}

impl Apt {
    /// Does `job` with the system's own lists and mirrors, or else with lists of Debian's archive.
    /// The system's may be stale, or those of another release or architecture.
    pub fn with<T>(suite: Suite, arch: &Arch, job: impl Fn(&Self) -> Result<T>) -> Result<T> {
        ensure!(packages::has_apt(), "that needs Debian or Ubuntu");
        if suite == Suite::Bookworm
            && arch.is_host()
            && let Ok(done) = job(&Self { config: None })
        {
            return Ok(done);
        }
        let name = format!("apt-{}-{}", suite.name(), arch.debian);
        let _lock = paths::lock(&name)?;
        job(&Self::private(suite, arch, &paths::cache()?.join(name))?)
    }

    /// Fresh lists of Debian's archive, kept in `state`. The system's lists stay as they are.
    fn private(suite: Suite, arch: &Arch, state: &Path) -> Result<Self> {
        packages::require(&[&[Need::file(KEYRING, "debian-archive-keyring")]])?;
        for folder in ["lists/partial", "archives/partial", "empty"] {
            paths::folder(&state.join(folder))?;
        }
        fs::write(state.join("sources.list"), suite.sources())?;
        fs::write(state.join("status"), "")?;

        // Read after the system's settings, so that its proxies apply and its hooks do not.
        let config = state.join("apt.conf");
        let (state, arch) = (state.display(), arch.debian);
        fs::write(
            &config,
            format!(
                r#"#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
Acquire::Languages "none";
Dir::State "{state}";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/empty";
Dir::Etc::Preferences "{state}/empty/none";
Dir::Etc::PreferencesParts "{state}/empty";
"#
            ),
        )?;
        let apt = Self {
            config: Some(config),
        };
        apt.command("apt-get")
            .args(["update", "--error-on=any"])
            .read()?;
        Ok(apt)
    }

    pub fn names_starting(&self, prefix: &str) -> Result<String> {
        self.command("apt-cache").args(["pkgnames", prefix]).read()
    }

    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let text = self
            .command("apt-cache")
            .args(["depends", package])
            .read()?;
        let names = text.lines().filter_map(|line| line.split_once("Depends: "));
        Ok(names.map(|(_, name)| name.to_owned()).collect())
    }

    pub fn download(&self, packages: &[impl AsRef<OsStr>], folder: &Path) -> Result<()> {
        let mut apt_get = self.command("apt-get");
        apt_get.arg("download").args(packages).current_dir(folder);
        apt_get.read().map(drop)
    }

    /// Downloads the source package that `package` was built with, as `linux=6.18.15-1`.
    pub fn download_source(&self, source: &str, package: &str, folder: &Path) -> Result<()> {
        let record = self.command("apt-cache").args(["show", package]).read()?;
        let version = record
            .lines()
            .find_map(|line| line.strip_prefix("Version: "));
        let version = version.with_context(|| format!("apt lists no {package}"))?;
        self.command("apt-get")
            .args(["source", "--download-only", "--only-source"])
            .arg(format!("{source}={version}"))
            .current_dir(folder)
            .read()
            .map(drop)
    }

    /// Also downloads what the packages depend on, unless the lists count it as installed.
    fn download_with_dependencies(&self, packages: &[&str], folder: &Path) -> Result<()> {
        paths::folder(&folder.join("partial"))?;
        self.command("apt-get")
            .args(["install", "--download-only", "--yes"])
            .args(["--no-install-recommends", "-o"])
            .arg(format!("Dir::Cache::Archives={}", folder.display()))
            .args(packages)
            .read()
            .map(drop)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C");
        if let Some(config) = &self.config {
            command.arg("-c").arg(config);
        }
        command
    }
}

/// Unpacks `packages` and all that they depend on into the empty folder `root`.
pub fn make_root(suite: Suite, arch: &Arch, packages: &[&str], root: &Path) -> Result<()> {
    let debs = root.join("debs");
    Apt::with(suite, arch, |apt| {
        apt.download_with_dependencies(packages, &debs)
    })?;
    for folder in ["bin", "sbin", "lib"] {
        let merged = Path::new("usr").join(folder);
        paths::folder(&root.join(&merged))?;
        symlink(merged, root.join(folder))?;
    }
    unpack(&debs, root)
}

/// Unpacks the packages in the folder `debs` into `root`, through its links, and removes `debs`.
pub fn unpack(debs: &Path, root: &Path) -> Result<()> {
    let mut files = paths::entries(debs)?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "deb"));
    for deb in files {
        let mut dpkg = Command::new("dpkg-deb")
            .arg("--fsys-tarfile")
            .arg(&deb)
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start dpkg-deb")?;
        let unpacked = Command::new("tar")
            .args(["-x", "--keep-directory-symlink", "--no-same-owner"])
            .arg("--no-same-permissions")
            .current_dir(root)
            .stdin(dpkg.stdout.take().context("dpkg-deb has no output")?)
            .run();
        ensure!(dpkg.wait()?.success(), "cannot unpack {}", deb.display());
        unpacked?;
    }
    Ok(fs::remove_dir_all(debs)?)
}

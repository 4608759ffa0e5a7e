//! Finding and downloading Debian 12's packages without installing them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::GUEST;
use crate::packages::{self, Need};
use crate::paths;
use crate::process::Run;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub struct Apt {
    config: Option<PathBuf>,
}

impl Apt {
    /// The system's own package lists and mirrors.
    pub fn system() -> Self {
        Self { config: None }
    }

    /// Fresh lists of Debian's archive, kept in `state`. The system's lists stay as they are.
    pub fn private(state: &Path) -> Result<Self> {
        packages::require(&[&[Need::file(KEYRING, "debian-archive-keyring")]])?;
        for folder in ["lists/partial", "archives/partial", "empty"] {
            paths::folder(&state.join(folder))?;
        }
        let source = |archive, suite| {
            format!("deb [signed-by={KEYRING}] http://deb.debian.org/{archive} {suite} main\n")
        };
        let sources =
            source("debian", "bookworm") + &source("debian-security", "bookworm-security");
        fs::write(state.join("sources.list"), sources)?;
        fs::write(state.join("status"), "")?;

        // Read after the system's settings, so that its proxies apply and its hooks do not.
        let config = state.join("apt.conf");
        let (state, arch) = (state.display(), GUEST.debian);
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

    pub fn download(&self, packages: &[String], folder: &Path) -> Result<()> {
        let mut apt_get = self.command("apt-get");
        apt_get.arg("download").args(packages).current_dir(folder);
        apt_get.read().map(drop)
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

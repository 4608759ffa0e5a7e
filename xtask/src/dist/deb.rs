//! The Debian package: the static binary, its man pages and completions, and the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::VERSION;
use crate::paths;
use crate::process::{self, Run};

const DESCRIPTION: &str = "\
Linux profiler for kernel and driver developers
 kflame draws live flame graphs of who calls a kernel function, where a
 driver's time goes and what each call costs. It uses eBPF, and needs no
 compiler, headers or debug info on the machine that it traces.
 .
 It needs Linux 6.1 or later, with BTF.";

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/kflame"),
    ("zsh", "usr/share/zsh/vendor-completions/_kflame"),
    ("fish", "usr/share/fish/vendor_completions.d/kflame.fish"),
];

const INTENDED: &str = "\
# One binary serves every distribution, and an initramfs.
kflame: statically-linked-binary
kflame: shared-library-lacks-prerequisites
kflame: embedded-library
";

pub struct Contents<'a> {
    /// Debian's name for the processor.
    pub architecture: &'a str,
    pub binary: &'a Path,
    pub copyright: &'a str,
    /// A kflame that runs on this machine, to write the man pages and completions.
    pub generator: &'a Path,
}

/// Writes the package in `folder`, and returns its path.
pub fn build(contents: &Contents, folder: &Path) -> Result<PathBuf> {
    let staging = tempfile::tempdir()?;
    let root = staging.path().join("root");
    let put = |path: &str, bytes: &[u8]| {
        let path = root.join(path);
        paths::folder(path.parent().unwrap_or(&root))?;
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
    };
    let shell = |script: &str| {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&root).read()
    };
    let generate = || {
        let mut kflame = Command::new(contents.generator);
        kflame.arg("generate").current_dir(&root);
        kflame
    };

    put("usr/bin/kflame", &fs::read(contents.binary)?)?;
    generate().args(["man", "usr/share/man/man1"]).run()?;
    for (shell, path) in COMPLETIONS {
        let script = generate().args(["completions", shell]).read()?;
        put(path, script.as_bytes())?;
    }
    put("usr/share/lintian/overrides/kflame", INTENDED.as_bytes())?;

    let doc = |name: &str, bytes: &[u8]| put(&format!("usr/share/doc/kflame/{name}"), bytes);
    for file in git(&["ls-files", "README.md", "docs"])?.lines() {
        doc(file, &fs::read(paths::checkout().join(file))?)?;
    }
    doc("copyright", contents.copyright.as_bytes())?;
    let commit = |format: &str| git(&["log", "-1", &format!("--format={format}")]);
    let maintainer = commit("%cn <%ce>")?;
    let changes = match git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty() {
        true => "",
        false => ", with uncommitted changes",
    };
    let changelog = format!(
        "kflame ({VERSION}) unstable; urgency=medium\n\n  * Built from commit {}{changes}.\n\n -- {maintainer}  {}\n",
        commit("%h")?,
        commit("%cD")?
    );
    doc("changelog", changelog.as_bytes())?;
    shell("gzip -9n usr/share/man/man1/* usr/share/doc/kflame/changelog")?;

    let sums = shell("find usr -type f | LC_ALL=C sort | xargs md5sum")?;
    put("DEBIAN/md5sums", sums.as_bytes())?;
    let control = format!(
        "Package: kflame\nVersion: {VERSION}\nArchitecture: {}\nMaintainer: {maintainer}\n\
         Installed-Size: {}\nSuggests: linux-perf\nSection: devel\nPriority: optional\n\
         Description: {DESCRIPTION}\n",
        contents.architecture,
        shell("du -sk --apparent-size usr | cut -f1")?.trim()
    );
    put("DEBIAN/control", control.as_bytes())?;
    shell("chmod -R u=rwX,go=rX . && chmod 755 usr/bin/kflame")?;

    let package = folder.join(format!("kflame_{VERSION}_{}.deb", contents.architecture));
    process::command("dpkg-deb")
        .args(["--root-owner-group", "-Zxz", "--build"])
        .args([&root, &package])
        .env("SOURCE_DATE_EPOCH", commit("%ct")?)
        .read()?;
    Ok(package)
}

fn git(args: &[&str]) -> Result<String> {
    let mut git = process::command("git");
    let printed = git.args(args).current_dir(paths::checkout()).read()?;
    Ok(printed.trim_end().into())
}

//! The licences of kflame and of everything that is linked into its static binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Run;
use crate::{cargo, paths};

const OPENING: &str = "\
kflame is Copyright (c) 2026 The kflame developers, under the MIT licence or the
Apache License 2.0, at your option. Its BPF programs declare \"Dual MIT/GPL\".

The binary is linked statically, with the Rust crates listed below and with:

  Rust's standard library   MIT or Apache-2.0; The Rust Project Developers
  libbpf                    BSD-2-Clause or LGPL-2.1; text under libbpf-sys
  libipt                    BSD-3-Clause; text under libipt-sys
  zstd                      BSD-3-Clause or GPL-2.0; text under zstd-sys
  zlib                      Zlib; text under libbpf-sys
  libelf, of elfutils       LGPL-3.0-or-later or GPL-2.0-or-later; Red Hat, Inc.
                            and others
  the GNU C library         LGPL-2.1-or-later; Free Software Foundation, Inc.
  libgcc                    GPL-3.0-or-later with the GCC Runtime Library
                            Exception; Free Software Foundation, Inc.

`cargo xtask dist`, in kflame's source, links it anew with other versions of
these. The source of each crate, inferno (CDDL-1.0) among them, is at
https://crates.io/crates/NAME/VERSION.

Debian systems keep the licences that are not printed here in
/usr/share/common-licenses/Apache-2.0, /usr/share/common-licenses/LGPL-2.1,
/usr/share/common-licenses/LGPL-3, /usr/share/common-licenses/GPL-2 and
/usr/share/common-licenses/GPL-3.
";

/// The notices of the C libraries that crates bring, below the crates' own folders.
const BUNDLED: [(&str, &str); 4] = [
    ("libbpf-sys", "libbpf/LICENSE.BSD-2-Clause"),
    ("libbpf-sys", "zlib/LICENSE"),
    ("libipt-sys", "libipt/LICENSE"),
    ("zstd-sys", "zstd/LICENSE"),
];

struct Crate {
    name: String,
    version: String,
    licence: String,
    /// Its authors and its repository.
    origin: Vec<String>,
    folder: PathBuf,
}

pub fn text(triple: &str) -> Result<String> {
    let mut text = format!("{OPENING}\n");
    let mut users: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    let crates = linked_crates(triple)?;
    for linked in &crates {
        let (name, version) = (&linked.name, &linked.version);
        if !name.starts_with("kflame") {
            writeln!(text, "  {name} {version}: {}", linked.licence)?;
        }
        let files = linked.licence_files()?;
        if files.is_empty() {
            let origin = linked.origin.join(", ");
            writeln!(text, "    its archive has no notice; it is from {origin}")?;
        }
        for file in files {
            let notice = fs::read_to_string(&file)
                .with_context(|| format!("cannot read the licence {}", file.display()))?;
            if !is_common(&notice) {
                let notice = notice.trim().replace('\r', "");
                users.entry(notice).or_default().insert(name);
            }
        }
    }
    let mut notices: Vec<_> = users.iter().collect();
    notices.sort_by_key(|&(_, names)| names);
    for (notice, names) in notices {
        let names = Vec::from_iter(names.iter().copied()).join(", ");
        write!(text, "\n{:=<80}\n{names}\n\n{notice}\n", "")?;
    }
    Ok(text)
}

/// The licences that `text` only refers to, for a binary that travels without its package.
pub fn common_licences() -> Result<String> {
    let mut text = String::new();
    for name in ["Apache-2.0", "LGPL-2.1", "LGPL-3", "GPL-2", "GPL-3"] {
        let path = format!("/usr/share/common-licenses/{name}");
        let licence = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        write!(text, "\n{:=<80}\n{name}\n\n{licence}", "")?;
    }
    Ok(text)
}

/// Whether this is a whole licence that Debian's policy is to refer to.
fn is_common(notice: &str) -> bool {
    let start: String = notice.trim_start().chars().take(200).collect();
    ["Apache License", "GENERAL PUBLIC LICENSE"]
        .iter()
        .any(|title| start.contains(title))
        && notice.contains("TERMS AND CONDITIONS")
}

impl Crate {
    fn licence_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = paths::entries(&self.folder)?;
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default();
            let name = name.to_string_lossy().to_lowercase();
            let starts = ["licen", "copying", "copyright", "notice"];
            file.is_file() && starts.iter().any(|start| name.starts_with(start))
        });
        let bundled = BUNDLED.iter().filter(|(name, _)| *name == self.name);
        files.extend(bundled.map(|(_, file)| self.folder.join(file)));
        Ok(files)
    }
}

fn linked_crates(triple: &str) -> Result<Vec<Crate>> {
    // Only `cargo tree` leaves out what tests, macros and build scripts bring in.
    let tree = cargo::command()
        .args(["tree", "--locked", "--package", "kflame"])
        .args(["--edges", "normal,no-proc-macro", "--prefix", "none"])
        .args(["--target", triple])
        .read()?;
    let linked: BTreeSet<_> = tree
        .lines()
        .filter_map(|line| {
            let mut words = line.split(' ');
            Some((words.next()?, words.next()?.strip_prefix('v')?))
        })
        .collect();
    ensure!(!linked.is_empty(), "`cargo tree` listed no crates");
    let metadata = cargo::command()
        .args(["metadata", "--locked", "--format-version", "1"])
        .args(["--filter-platform", triple])
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let describe = |name: &str, version: &str| {
        let mut packages = metadata["packages"].as_array()?.iter();
        let package = packages.find(|it| it["name"] == name && it["version"] == version)?;
        let manifest = Path::new(package["manifest_path"].as_str()?);
        let authors = package["authors"].as_array()?.iter();
        let origin = authors.chain([&package["repository"]]);
        Some(Crate {
            name: name.into(),
            version: version.into(),
            licence: package["license"].as_str()?.into(),
            origin: origin.filter_map(Value::as_str).map(String::from).collect(),
            folder: manifest.parent()?.into(),
        })
    };
    linked
        .into_iter()
        .map(|(name, version)| {
            describe(name, version).with_context(|| format!("{name} {version} names no licence"))
        })
        .collect()
}

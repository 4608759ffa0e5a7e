//! The licences of kflame and of everything that is linked into its static binary.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::subcommand;
use crate::process::Run;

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
/// Debian's policy is to refer to these, and not to print them.
const COMMON: [&str; 5] = ["Apache-2.0", "LGPL-2.1", "LGPL-3", "GPL-2", "GPL-3"];

/// The notices of the C libraries that crates bring, which cargo-about does not know of.
const BUNDLED: [(&str, &str); 4] = [
    ("libbpf-sys", "libbpf/LICENSE.BSD-2-Clause"),
    ("libbpf-sys", "zlib/LICENSE"),
    ("libipt-sys", "libipt/LICENSE"),
    ("zstd-sys", "zstd/LICENSE"),
];

pub fn text(triple: &str) -> Result<String> {
    let about = subcommand("about", &["cargo-about@0.9.3", "--features=cli"])?
        .args(["generate", "--locked", "--fail", "--format=json"])
        .args(["--config", "xtask/src/dist/about.toml", "--target", triple])
        .args(["--manifest-path", "crates/kflame/Cargo.toml"])
        .read()?;
    let about: Value = serde_json::from_str(&about)?;
    let mut text = OPENING.to_owned();
    for licence in items(&about["licenses"]) {
        let users = items(&licence["used_by"]).map(|it| &it["crate"]);
        let users = users.map(|it| format!("{} {}\n", string(&it["name"]), string(&it["version"])));
        let notice = match string(&licence["id"]) {
            common if COMMON.contains(&common) => common,
            _ => string(&licence["text"]),
        };
        section(&mut text, &String::from_iter(users), notice)?;
    }
    for (name, file) in BUNDLED {
        let mut packages = items(&about["crates"]).map(|it| &it["package"]);
        let package = packages.find(|it| it["name"] == name);
        let package = package.with_context(|| format!("{name} is no longer linked"))?;
        let path = Path::new(string(&package["manifest_path"])).with_file_name(file);
        section(&mut text, &format!("{name}: {file}"), &read(&path)?)?;
    }
    Ok(text)
}

/// The licences that `text` only refers to, for a binary that travels without its package.
pub fn common_licences() -> Result<String> {
    let mut text = String::new();
    for name in COMMON {
        let path = Path::new("/usr/share/common-licenses").join(name);
        section(&mut text, name, &read(&path)?)?;
    }
    Ok(text)
}

fn section(text: &mut String, title: &str, notice: &str) -> Result<()> {
    let (title, notice) = (title.trim_end(), notice.trim_end());
    Ok(write!(text, "\n{:=<80}\n{title}\n\n{notice}\n", "")?)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

//! A kernel of the user's own: an image, or a build tree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Kernel;
use crate::arch::Arch;
use crate::process::Run;
use crate::{cross, paths};

pub fn get(arch: &'static Arch, path: &Path) -> Result<Kernel> {
    if path.is_dir() {
        return from_tree(arch, path);
    }
    let tree = path
        .ancestors()
        .find(|tree| tree.join(arch.image_in_tree) == path && tree.join(".config").exists());
    tree.map_or_else(|| from_image(arch, path), |tree| from_tree(arch, tree))
}

/// An installed or unpacked kernel has ROOT/boot/IMAGE beside ROOT/lib/modules.
fn from_image(arch: &'static Arch, image: &Path) -> Result<Kernel> {
    let release = arch.release_of(image)?;
    let modules = Path::new("lib/modules").join(&release);
    let root = image.ancestors().find(|root| root.join(&modules).is_dir());
    Ok(Kernel {
        arch,
        image: image.to_owned(),
        headers: root.and_then(|root| root.join(&modules).join("build").canonicalize().ok()),
        module_root: root.map(Path::to_owned),
        tools: Vec::new(),
        release,
    })
}

fn from_tree(arch: &'static Arch, tree: &Path) -> Result<Kernel> {
    let image = tree.join(arch.image_in_tree);
    let release = arch.release_of(&image)?;
    let has_modules = tree.join("modules.order").exists();
    Ok(Kernel {
        arch,
        module_root: has_modules
            .then(|| install_modules(arch, tree, &release))
            .transpose()?,
        headers: has_modules.then(|| tree.to_owned()),
        tools: Vec::new(),
        image,
        release,
    })
}

/// Installs a tree's modules in the cache, unless none has changed since the last time.
fn install_modules(arch: &Arch, tree: &Path, release: &str) -> Result<PathBuf> {
    let order = fs::read_to_string(tree.join("modules.order"))?;
    let newest = order
        .lines()
        .map(|module| tree.join(module).with_extension("ko"))
        .filter_map(|module| module.metadata().ok()?.modified().ok())
        .max();
    let state = format!("{tree:?} {newest:?}");
    paths::cached(&format!("own-{release}"), &state, |root| {
        eprintln!("installing the modules of {} in the cache", tree.display());
        cross::kbuild(arch)?
            .current_dir(tree)
            .args(["modules_install", "INSTALL_MOD_STRIP=1"])
            .arg(format!("INSTALL_MOD_PATH={}", root.display()))
            .read()
            .map(drop)
    })
}

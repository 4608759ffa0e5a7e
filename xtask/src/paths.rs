//! Where things are kept.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn checkout() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub fn target() -> PathBuf {
    checkout().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The folder of downloaded kernels and of what is built for them.
pub fn cache() -> Result<PathBuf> {
    folder(&env::var_os("KFLAME_CACHE").map_or_else(|| target().join("guest"), PathBuf::from))
}

/// The folder that a guest may write to, unless it is given another.
pub fn default_out() -> PathBuf {
    target().join("guest/out")
}

/// Creates a folder if it is missing, and returns its real path.
pub fn folder(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path)
        .and_then(|()| path.canonicalize())
        .with_context(|| format!("cannot create the folder {}", path.display()))
}

pub fn empty_folder(path: &Path) -> Result<PathBuf> {
    if path.exists() {
        fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    folder(path)
}

/// The entries of a folder, sorted.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

pub fn copy_into(file: &Path, folder: &Path) -> Result<()> {
    fs::copy(file, folder.join(file.file_name().unwrap_or_default()))
        .with_context(|| format!("cannot copy {} to {}", file.display(), folder.display()))?;
    Ok(())
}

/// Keeps other xtasks away from `name` in the cache until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let path = cache()?.join(format!("{name}.lock"));
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => {
            eprintln!("waiting for another xtask, which is working on {name}");
            file.lock()
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
    .with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// The cache's folder `name`, which `fill` makes anew unless it was last made for this `state`.
pub fn cached(name: &str, state: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = cache()?.join(name);
    let _lock = lock(name)?;
    // Written last, so that interrupted work starts again.
    let stamp = root.join("state");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(state) {
        fill(&empty_folder(&root)?)?;
        fs::write(stamp, state)?;
    }
    Ok(root)
}

//! The machine that reads a recording, which need not be the one that made it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{env, ptr, slice};

use kflame_objects::{DEBUG_FOLDER, build_id_in_notes, debug_file_in};

use crate::records::{BuildId, Features, feature};

/// Whether the recording has this machine's name and kernel release. `None` if it does not say.
pub(super) fn made(features: &Features) -> Option<bool> {
    let agrees = |number, path| {
        let recorded = features.text(number)?;
        Some(fs::read_to_string(path).is_ok_and(|ours| ours.trim_end() == recorded))
    };
    let name = agrees(feature::HOSTNAME, "/proc/sys/kernel/hostname")?;
    Some(name && agrees(feature::OS_RELEASE, "/proc/sys/kernel/osrelease")?)
}

pub(super) fn runs_kernel(id: &BuildId) -> bool {
    notes_have(Path::new("/sys/kernel/notes"), id)
}

pub(super) fn runs_module(name: &str, id: &BuildId) -> bool {
    let path = format!("/sys/module/{name}/notes/.note.gnu.build-id");
    notes_have(Path::new(&path), id)
}

fn notes_have(path: &Path, id: &BuildId) -> bool {
    fs::read(path).is_ok_and(|notes| id.matches(build_id_in_notes(&notes)))
}

/// A copy of this process's vDSO, which is in no file. /proc/self/mem would not do: with file
/// capabilities, only root may open it.
pub(super) fn vdso() -> Option<File> {
    // SAFETY: it only reads the auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let length = maps.lines().find_map(|line| {
        let (from, to) = line.split_once(" r-xp ")?.0.split_once('-')?;
        let [from, to] = [from, to].map(|it| usize::from_str_radix(it, 16).ok());
        to?.checked_sub(from.filter(|&it| it == start && it != 0)?)
    })?;
    // SAFETY: the kernel mapped these bytes readable, and nothing writes or unmaps them.
    let bytes = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), length) };
    let copy = tempfile::tempfile().ok()?;
    copy.write_all_at(bytes, 0).ok().map(|()| copy)
}

/// Where `make vdso_install` and debug packages put the recorded release's, with all symbols.
pub(super) fn installed_vdsos(root: &Path, features: &Features) -> Vec<PathBuf> {
    let release = features.text(feature::OS_RELEASE).unwrap_or_default();
    let files = |modules| {
        ["vdso64.so", "vdso.so", "vdso32.so"]
            .map(|it| root.join(format!("{modules}/{release}/vdso/{it}")))
    };
    ["lib/modules", "usr/lib/debug/lib/modules"]
        .map(files)
        .concat()
}

/// As in `ab/cdef`.
fn split(id: &BuildId) -> String {
    let mut text = id.to_string();
    text.insert(text.len().min(2), '/');
    text
}

/// Where `perf record` and `perf archive` keep what has this build id.
pub(super) fn cache_entry(id: &BuildId) -> Option<PathBuf> {
    let chosen = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".debug")))?;
    Some(cache.join(".build-id").join(split(id)))
}

pub(super) fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// Where a whole file with this build id may be. An old perf made the entry itself the file.
pub(super) fn copies(id: &BuildId) -> Vec<PathBuf> {
    let files = |entry: PathBuf| [entry.join("elf"), entry.join("vdso"), entry];
    cache_entry(id).into_iter().flat_map(files).collect()
}

/// Where a separate debug file with this build id may be.
pub(super) fn debug_files(id: &BuildId, symfs: Option<&Path>) -> Vec<PathBuf> {
    let installed = debug_file_in(Path::new(DEBUG_FOLDER), id.as_bytes());
    let given = symfs
        .zip(installed.as_ref())
        .map(|(root, path)| under(root, path));
    let cached = cache_entry(id).map(|entry| entry.join("debug"));
    [given, installed, cached].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    #[test]
    fn the_vdso_is_copied() {
        let mut bytes = Vec::new();
        super::vdso().unwrap().read_to_end(&mut bytes).unwrap();
        assert!(bytes.starts_with(b"\x7fELF"));
        assert!(bytes.windows(13).any(|it| it == b"clock_gettime"));
    }
}

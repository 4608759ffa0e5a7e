//! Where debug files may lie.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::{debug_file_in, open_regular};

/// Far deeper than any folder of modules.
const DEEPEST: usize = 12;
const ENDINGS: [&str; 5] = [".ko", ".ko.debug", ".ko.xz", ".ko.zst", ".ko.gz"];
const MOST_LIST_BYTES: u64 = 16 << 20;

/// Where distributions and `make install` put a kernel's vmlinux, beneath `root`.
pub fn vmlinux_places(root: &Path, release: &str, build_id: Option<&[u8]>) -> Vec<PathBuf> {
    let by_release = [
        format!("usr/lib/debug/boot/vmlinux-{release}"),
        format!("usr/lib/debug/boot/vmlinux-{release}.debug"),
        format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
        format!("lib/modules/{release}/build/vmlinux"),
        format!("boot/vmlinux-{release}"),
    ];
    let by_release = by_release.into_iter().map(|place| root.join(place));
    let by_id = build_id.and_then(|id| by_build_id(root, id));
    by_release.chain(by_id).collect()
}

/// Whether the vmlinux of any kernel at all may be installed beneath `root`.
pub fn has_any_vmlinux(root: &Path) -> bool {
    let entries = |folder| {
        fs::read_dir(root.join(folder))
            .into_iter()
            .flatten()
            .flatten()
    };
    let releases = entries("lib/modules").chain(entries("usr/lib/debug/lib/modules"));
    let mut places =
        releases.flat_map(|it| vmlinux_places(root, &it.file_name().to_string_lossy(), None));
    entries("usr/lib/debug/boot").next().is_some() || places.any(|it| it.is_file())
}

pub(super) fn by_build_id(root: &Path, build_id: &[u8]) -> Option<PathBuf> {
    debug_file_in(&root.join("usr/lib/debug"), build_id)
}

/// Files that may be modules, by the name that the kernel would give them.
#[derive(Default)]
pub(super) struct ModulePlaces(FxHashMap<String, Vec<PathBuf>>);

impl ModulePlaces {
    pub fn of(&self, module: &str) -> &[PathBuf] {
        self.0.get(module).map_or(&[], Vec::as_slice)
    }

    /// A folder of installed modules, with all that lies beneath it.
    pub fn add_installed(&mut self, folder: &Path) {
        self.walk(folder, DEEPEST);
    }

    /// A folder in which modules may have been built. It may as well be someone's home, so it is
    /// not walked: Kbuild leaves a list.
    pub fn add_built(&mut self, folder: &Path) {
        self.walk(folder, 0);
        let mut list = String::new();
        let file = open_regular(&folder.join("modules.order"), |_| true);
        let _ = file.and_then(|it| it.take(MOST_LIST_BYTES).read_to_string(&mut list));
        for line in list.lines() {
            self.add(folder.join(line).with_extension("ko"));
        }
    }

    fn walk(&mut self, folder: &Path, levels_below: usize) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // Links, such as `build` and `source`, are not followed.
            if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                self.add(entry.path());
            } else if levels_below > 0 {
                self.walk(&entry.path(), levels_below - 1);
            }
        }
    }

    fn add(&mut self, path: PathBuf) {
        let name = path.file_name().and_then(|it| it.to_str()).unwrap_or("");
        if let Some(stem) = ENDINGS.iter().find_map(|it| name.strip_suffix(it)) {
            self.0.entry(stem.replace('-', "_")).or_default().push(path);
        }
    }
}

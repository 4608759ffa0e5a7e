//! Source paths from the top of the kernel's tree, wherever it was built.

use std::path::{Component, Path, PathBuf};

/// `tops` are the source and build folders, as far as they are known. A file outside them, such
/// as that of a module built elsewhere, keeps its whole path.
pub(super) fn in_tree(path: &str, tops: &[&Path]) -> String {
    let path = tidy(Path::new(path));
    // The headers that Debian and Ubuntu install for building modules lie in two folders.
    let is_headers = |folder: &&Path| {
        let name = folder.file_name().and_then(|it| it.to_str());
        name.is_some_and(|it| it.starts_with("linux-headers-"))
    };
    let tops = tops.iter().map(|top| tidy(top));
    let tops = tops.chain(path.ancestors().find(is_headers).map(Path::to_owned));
    let inside = (tops.filter(|top| top.parent().is_some()))
        .filter_map(|top| path.strip_prefix(top).ok())
        .min_by_key(|rest| rest.as_os_str().len());
    inside.unwrap_or(&path).to_string_lossy().into_owned()
}

/// Without `.`, and without `..` where that can be.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_start_at_the_top_of_the_tree() {
        let tops = ["/src/linux", "/src/linux/out", "/", "."].map(Path::new);
        for (path, expected) in [
            ("/src/linux/./fs/open.c", "fs/open.c"),
            ("/src/linux/out/../mm/slub.c", "mm/slub.c"),
            ("/src/linux/out/include/made.h", "include/made.h"),
            ("./fs/../mm/slub.c", "mm/slub.c"),
            ("/usr/src/linux-headers-6-common/include/a.h", "include/a.h"),
            ("/src/linux-driver/main.c", "/src/linux-driver/main.c"),
        ] {
            assert_eq!(in_tree(path, &tops), expected);
        }
    }
}

//! What depmod knows about the modules on disk, to explain a function that is not there.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The module that exports this symbol. depmod records no other functions.
pub(crate) fn exporter(modules: &Path, symbol: &str) -> Option<String> {
    let table = fs::read_to_string(modules.join("modules.symbols")).ok()?;
    let (_, rest) = table.split_once(&format!("alias symbol:{symbol} "))?;
    rest.lines().next().map(str::to_owned)
}

/// The modules that can be loaded.
pub(crate) fn loadable(modules: &Path) -> Vec<String> {
    module_names(&modules.join("modules.dep"))
}

/// The file that modprobe would load for this module.
pub(crate) fn file(modules: &Path, module: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(modules.join("modules.dep")).ok()?;
    let line = text
        .lines()
        .find(|it| module_name(it).is_some_and(|it| it == module))?;
    Some(modules.join(line.split(':').next()?))
}

/// The modules that were built into the kernel.
pub(crate) fn built_in(modules: &Path) -> Vec<String> {
    module_names(&modules.join("modules.builtin"))
}

/// The modules that were built into the kernel, each with its folder in the source.
pub(crate) fn built_in_folders(modules: &Path) -> Vec<(String, String)> {
    let entry = |line: &str| {
        let (folder, file) = line.strip_prefix("kernel/")?.rsplit_once('/')?;
        let name = file.strip_suffix(".ko")?.replace('-', "_");
        Some((name, folder.to_owned()))
    };
    let text = fs::read_to_string(modules.join("modules.builtin")).unwrap_or_default();
    text.lines().filter_map(entry).collect()
}

fn module_names(list: &Path) -> Vec<String> {
    let text = fs::read_to_string(list).unwrap_or_default();
    text.lines().filter_map(module_name).collect()
}

/// Reads a line that starts with a path such as `kernel/drivers/md/dm-mod.ko.xz`.
fn module_name(line: &str) -> Option<String> {
    let file = line.split(':').next()?.rsplit('/').next()?;
    Some(file.split_once(".ko")?.0.replace('-', "_"))
}

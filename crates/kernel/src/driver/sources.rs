//! Which source files make up a built-in module. Only Makefiles know, so this follows their habits.

use std::path::Path;

use super::{
    debug_file::Unit,
    naming::{Catalogue, underscored},
};
use crate::{Symbols, resolve::some_of};

/// The module's compilation units, and a few words that name them.
pub(super) fn of_module<'a>(
    units: &'a [Unit],
    catalogue: &Catalogue,
    symbols: &Symbols,
    module: &str,
) -> (Vec<&'a Unit>, String) {
    let folder = catalogue.folder(module);
    let whole = |folder: &str| {
        let inside = |unit: &&Unit| is_under(&unit.path, folder, catalogue);
        (units.iter().filter(inside).collect(), format!("{folder}/"))
    };
    if let Some(folder) = catalogue.folder_led_by(module) {
        return whole(folder);
    }
    let stem =
        |unit: &Unit| underscored(&unit.path.file_stem().unwrap_or_default().to_string_lossy());
    let holds_initcall = |unit: &Unit| {
        let own = catalogue.initcalls.iter().filter(|it| it.0 == module);
        own.filter_map(|&(_, function)| only_address(symbols, function))
            .any(|address| unit.code.iter().any(|range| range.contains(&address)))
    };
    let mut chosen: Vec<&Unit> = match folder {
        Some(folder) => {
            let beside: Vec<&Unit> = units.iter().filter(|it| is_in(&it.path, folder)).collect();
            let has_own_file = beside.iter().any(|it| stem(it) == module);
            if !has_own_file && catalogue.in_folder(folder).count() == 1 && is_named(folder, module)
            {
                return whole(folder);
            }
            // A file belongs to the module with the longest name that starts its own.
            let owner = |stem: &str| {
                let modules = catalogue.in_folder(folder);
                let fitting =
                    modules.filter(|it| format!("{stem}_").starts_with(&format!("{it}_")));
                fitting.max_by_key(|it| it.len())
            };
            let belongs = |unit: &&Unit| match has_own_file {
                true => catalogue.family(module).contains(&stem(unit).as_str()),
                false => owner(&stem(unit)) == Some(module) || holds_initcall(unit),
            };
            beside.into_iter().filter(belongs).collect()
        }
        None => units.iter().filter(|it| holds_initcall(it)).collect(),
    };
    if chosen.is_empty() && folder.is_none() {
        let fits = |unit: &&Unit| unit.path.starts_with("drivers") && stem(unit) == module;
        chosen = units.iter().filter(fits).collect();
    }
    let paths: Vec<_> = chosen.iter().map(|it| it.path.display()).collect();
    let what = some_of(&paths);
    (chosen, what)
}

fn only_address(symbols: &Symbols, name: &str) -> Option<u64> {
    let mut named = symbols.named(name).filter(|it| it.module.is_none());
    let first = named.next()?;
    named.next().is_none().then_some(first.address)
}

fn is_in(file: &Path, folder: &str) -> bool {
    file.parent() == Some(Path::new(folder))
}

/// Whether the folder's name shares a word with the module's, as lib/xz does with `xz_dec`.
fn is_named(folder: &str, module: &str) -> bool {
    let name = underscored(folder.rsplit('/').next().unwrap_or(folder));
    name.split('_')
        .any(|word| module.split('_').any(|it| it == word))
}

/// Whether the file is in the folder, or in a subfolder that has no modules of its own.
fn is_under(file: &Path, folder: &str, catalogue: &Catalogue) -> bool {
    let mut between = file.ancestors().take_while(|it| *it != Path::new(folder));
    file.starts_with(folder)
        && between.all(|it| catalogue.in_folder(&it.to_string_lossy()).next().is_none())
}

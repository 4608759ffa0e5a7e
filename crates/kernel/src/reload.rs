//! The functions of modules that are not loaded yet, for hooks that wait for them by name.

use std::collections::BTreeMap;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::{
    Driver, DriverOptions, Error, ErrorKind, Function, Kernel, Resolution, Site, Target, glob,
    hazards, names,
};

/// Second names that the kernel's macros give to a module's own init and exit functions.
const ALIASES: [&str; 2] = ["init_module", "cleanup_module"];

impl Kernel {
    /// As [`Self::resolve`], but takes `module:function` on trust if that module is not loaded.
    pub fn resolve_or_await(&self, targets: &[Target]) -> Result<Resolution, Error> {
        let (mut awaited, mut present) = (Resolution::default(), Vec::new());
        for target in targets {
            let Target::Function(wanted) = target else {
                present.push(target.clone());
                continue;
            };
            let symbols = self.symbols()?;
            let is_loaded = symbols.iter().any(|it| wanted.fits_module(it.module));
            match wanted.module.as_deref().filter(|_| !is_loaded) {
                None => present.push(target.clone()),
                Some(_) if wanted.is_glob() => {
                    let summary = format!("cannot match `{target}`: no such module is loaded");
                    let hint =
                        "name each function, or give `kflame driver` the path of the .ko file";
                    return Err(Error::new(ErrorKind::NotFound, summary).hint(hint));
                }
                Some(module) => {
                    let site = Site::Function(awaited_function(module, &wanted.name, false));
                    if !awaited.sites.contains(&site) {
                        awaited.sites.push(site);
                        awaited.notes.push(format!(
                            "waiting for `{target}`; its name cannot be checked, so a misspelt or inlined one gets no hits"
                        ));
                    }
                }
            }
        }
        let mut resolution = self.resolve(&present)?;
        resolution.sites.extend(awaited.sites);
        resolution.notes.extend(awaited.notes);
        Ok(resolution)
    }

    /// The functions in a module's file, its init functions among them.
    pub fn driver_in_file(&self, path: &Path, options: &DriverOptions) -> Result<Driver, Error> {
        let bytes = std::fs::read(path).map_err(|error| Error::read(path, &error))?;
        let (module, mut counts) = module_functions(&bytes).ok_or_else(|| {
            let summary = format!("`{}` is not a kernel module", path.display());
            Error::new(ErrorKind::NotFound, summary).hint("give an uncompressed .ko file")
        })?;
        let is_excluded = |name: &str| {
            options.exclude.iter().any(|target| {
                matches!(target, Target::Function(it) if glob::matches(&it.name, names::base_name(name)) || it.name == name)
            })
        };
        counts.retain(|name, _| !is_excluded(name) && hazards::reason(name).is_none());
        let included = self.resolve(&options.include)?;
        let (mut sites, mut notes) = (included.sites, included.notes);
        let mut functions = Vec::new();
        for (name, count) in counts {
            let function = awaited_function(&module, &name, true);
            functions.extend(std::iter::repeat_n(function.clone(), count));
            match count {
                1 => sites.push(Site::Function(function)),
                _ => notes.push(format!(
                    "{count} functions are named `{function}`, so none can be followed by name"
                )),
            }
        }
        Ok(Driver {
            name: path.display().to_string(),
            module: Some(module),
            source: "the symbols in that file".into(),
            functions,
            sites,
            notes,
        })
    }
}

fn awaited_function(module: &str, name: &str, by_glob: bool) -> Function {
    Function {
        name: name.to_owned(),
        module: Some(module.to_owned()),
        address: 0,
        namesake: None,
        unique_name: false,
        by_glob,
    }
}

/// The module's name, and how many functions have each name.
fn module_functions(bytes: &[u8]) -> Option<(String, BTreeMap<String, usize>)> {
    let file = object::File::parse(bytes).ok()?;
    let mut facts = file
        .section_by_name(".modinfo")?
        .data()
        .ok()?
        .split(|&byte| byte == 0);
    let module = str::from_utf8(facts.find_map(|fact| fact.strip_prefix(b"name="))?).ok()?;
    let mut by_place = BTreeMap::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text) {
        let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else {
            continue;
        };
        if names::is_label(name) || names::has_suffix(name, "cold") || name.starts_with("__pfx_") {
            continue;
        }
        // `__exit` implies `notrace`, and the kernel refuses a kprobe there.
        if file.section_by_index(section).ok()?.name() == Ok(".exit.text") {
            continue;
        }
        let known = by_place
            .entry((section.0, symbol.address()))
            .or_insert(name);
        if ALIASES.contains(known) {
            *known = name;
        }
    }
    let mut counts = BTreeMap::new();
    for name in by_place.into_values() {
        *counts.entry(name.to_owned()).or_default() += 1;
    }
    Some((module.to_owned(), counts))
}

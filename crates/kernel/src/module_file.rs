//! The functions in a module's file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use crate::{Error, ErrorKind, names};

/// Second names that the kernel's macros give to a module's own init and exit functions.
const ALIASES: [&str; 2] = ["init_module", "cleanup_module"];
const ENDINGS: [&str; 4] = [".ko", ".ko.xz", ".ko.zst", ".ko.gz"];

pub(crate) struct ModuleFile {
    pub module: String,
    pub functions: Vec<FileFunction>,
}

pub(crate) struct FileFunction {
    pub name: String,
    /// Marked `__exit`, which implies `notrace`.
    pub is_exit: bool,
    /// It calls ftrace. The kernel refuses a kprobe in a function that does not.
    pub is_traceable: bool,
}

pub(crate) fn is_module_file(name: &str) -> bool {
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl ModuleFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let refusal = |kind, cause: &str| {
            let summary = format!("cannot read the module {}: {cause}", path.display());
            Error::new(kind, summary).hint("give the path of a .ko, .ko.gz, .ko.xz or .ko.zst file")
        };
        // Reading a pipe would block.
        if path.exists() && !path.is_file() {
            return Err(refusal(ErrorKind::Io, "it is not a file"));
        }
        let bytes = std::fs::read(path).map_err(|it| refusal(ErrorKind::Io, &it.to_string()))?;
        let plain = kflame_objects::unpacked(&bytes[..]);
        let plain = plain.map_err(|cause| refusal(ErrorKind::NotFound, &cause))?;
        let file = parse(&plain.unwrap_or(bytes));
        file.ok_or_else(|| refusal(ErrorKind::NotFound, "it is not a kernel module"))
    }
}

fn parse(bytes: &[u8]) -> Option<ModuleFile> {
    let file = object::File::parse(bytes).ok()?;
    let facts = file.section_by_name(".modinfo")?.data().ok()?;
    let mut facts = facts.split(|&byte| byte == 0);
    let module = str::from_utf8(facts.find_map(|fact| fact.strip_prefix(b"name="))?).ok()?;
    let ftrace_calls = ftrace_calls(&file);
    let mut by_place = BTreeMap::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text) {
        let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else {
            continue;
        };
        if names::is_label(name) || names::has_suffix(name, "cold") || name.starts_with("__pfx_") {
            continue;
        }
        let start = (section.0, symbol.address());
        let end = (section.0, symbol.address().saturating_add(symbol.size()));
        let is_exit = file.section_by_index(section).ok()?.name() == Ok(".exit.text");
        let function = || FileFunction {
            name: name.to_owned(),
            is_exit,
            is_traceable: (ftrace_calls.as_ref())
                .map_or(!is_exit, |calls| calls.range(start..end).next().is_some()),
        };
        let known = by_place.entry(start).or_insert_with(function);
        if ALIASES.contains(&known.name.as_str()) {
            *known = function();
        }
    }
    Some(ModuleFile {
        module: module.to_owned(),
        functions: by_place.into_values().collect(),
    })
}

/// The section and offset of each call of ftrace, if the file lists them.
fn ftrace_calls(file: &object::File) -> Option<BTreeSet<(usize, u64)>> {
    let place = |(_, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            return None;
        };
        let symbol = file.symbol_by_index(index).ok()?;
        let offset = symbol.address().checked_add_signed(relocation.addend())?;
        Some((symbol.section_index()?.0, offset))
    };
    let list = file.section_by_name("__mcount_loc")?;
    Some(list.relocations().filter_map(place).collect())
}

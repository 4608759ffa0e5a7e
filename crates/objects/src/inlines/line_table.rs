//! The lines and inlined functions of one debug file.

use std::path::{Path, PathBuf};

use addr2line::Context;
use kflame_profile::SourceLine;

use super::debug_elf::{DebugElf, Reader, Sections};
use super::functions::Functions;
use super::source_paths;

type Index<'a> = Context<Reader<'a>>;

self_cell::self_cell!(
    struct Indexed {
        owner: Sections,
        #[not_covariant]
        dependent: Index,
    }
);

/// A function that is active at an address, and the line of it that runs or makes the call.
pub(super) struct Level {
    pub name: Option<String>,
    pub source: Option<SourceLine>,
}

/// Each source file's part of the DWARF is parsed when an address first falls in it.
pub(super) struct LineTable {
    pub functions: Functions,
    dwarf: Indexed,
}

impl LineTable {
    pub fn read(file: &DebugElf) -> Result<Self, String> {
        let functions = Functions::read(&file.elf()?);
        if functions.is_empty() {
            return Err("it has no symbol table".into());
        }
        let dwarf = Indexed::try_new(file.sections()?, |it| Context::from_dwarf(it.dwarf()));
        Ok(Self {
            functions,
            dwarf: dwarf.map_err(damaged)?,
        })
    }

    /// The top of the source tree, if this is a vmlinux.
    pub fn source_folder(&self) -> Option<PathBuf> {
        let start = self.functions.find("start_kernel", 0, Vec::new)?.start;
        self.dwarf.with_dependent(|_, index| {
            let mut frames = index.find_frames(start).skip_all_loads().ok()?;
            let outermost = std::iter::from_fn(|| frames.next().ok()?).last()?;
            let folder = outermost.location?.file?.strip_suffix("init/main.c")?;
            Some(folder.into())
        })
    }

    /// The function that holds the address, and then each one inlined in the one before.
    pub fn levels(&self, address: u64, source_folder: Option<&Path>) -> Result<Vec<Level>, String> {
        let levels = self.dwarf.with_dependent(|_, index| {
            let unit = index.find_dwarf_and_unit(address).skip_all_loads();
            let build_folder = unit.and_then(|it| it.comp_dir?.to_string().ok());
            let tops = [source_folder, build_folder.map(Path::new)];
            let tops: Vec<&Path> = tops.into_iter().flatten().collect();
            let source = |location: addr2line::Location| {
                Some(SourceLine {
                    file: source_paths::in_tree(location.file?, &tops),
                    line: location.line.unwrap_or(0),
                })
            };
            let mut levels = Vec::new();
            let mut frames = index.find_frames(address).skip_all_loads()?;
            while let Some(frame) = frames.next()? {
                let name = frame.function.map(|it| it.name.to_string_lossy());
                levels.push(Level {
                    name: name.map(|it| kflame_profile::demangle::readable(&it)),
                    source: frame.location.and_then(source),
                });
            }
            levels.reverse();
            Ok(levels)
        });
        levels.map_err(damaged)
    }
}

fn damaged(error: gimli::Error) -> String {
    format!("its DWARF is damaged: {error}")
}

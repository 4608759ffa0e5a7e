//! The lines and inlined functions of one debug file.

use std::path::{Path, PathBuf};

use addr2line::Context;
use gimli::Dwarf;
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
        let start = self.functions.find("start_kernel", None, None)?.start;
        self.dwarf.with_dependent(|_, index| {
            let mut frames = index.find_frames(start).skip_all_loads().ok()?;
            let outermost = std::iter::from_fn(|| frames.next().ok()?).last()?;
            let folder = outermost.location?.file?.strip_suffix("init/main.c")?;
            Some(folder.into())
        })
    }

    /// The line and the address of each statement in the files whose paths end in `file`.
    pub fn statements(&self, file: &Path) -> Result<Vec<(u32, u64)>, String> {
        statements(&self.dwarf.borrow_owner().dwarf(), file).map_err(damaged)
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

fn statements(dwarf: &Dwarf<Reader<'_>>, wanted: &Path) -> gimli::Result<Vec<(u32, u64)>> {
    let (mut found, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let Some(program) = unit.line_program.clone() else {
            continue;
        };
        let header = program.header();
        let is_wanted = |&index: &u64| {
            header.file(index).is_some_and(|file| {
                let parts = file.directory(header).into_iter().chain([file.path_name()]);
                let parts = parts.filter_map(|it| dwarf.attr_string(&unit, it).ok());
                let parts = unit.comp_dir.into_iter().chain(parts);
                PathBuf::from_iter(parts.filter_map(|it| it.to_string().ok())).ends_with(wanted)
            })
        };
        // Files are numbered from 1 before DWARF 5, and then from 0.
        let files: Vec<u64> = (0..=header.file_names().len() as u64)
            .filter(is_wanted)
            .collect();
        let mut rows = program.rows();
        while !files.is_empty()
            && let Some((_, row)) = rows.next_row()?
        {
            if row.is_stmt() && !row.end_sequence() && files.contains(&row.file_index()) {
                found.extend(row.line().map(|it| (it.get() as u32, row.address())));
            }
        }
    }
    Ok(found)
}

fn damaged(error: gimli::Error) -> String {
    format!("its DWARF is damaged: {error}")
}

//! The source files of the running kernel and their addresses, from its DWARF.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use kflame_objects::build_id_in_notes;
use kflame_objects::inlines::{DebugElf, Sections, vmlinux_places};
use object::{Object, ObjectSymbol};

use crate::{Error, ErrorKind, Kernel};

/// A symbol of every kernel, by which the distance that KASLR moved it is measured.
const ANCHOR: &str = "_stext";

pub(super) struct DebugFile {
    pub path: PathBuf,
    pub units: Vec<Unit>,
}

/// A compilation unit.
pub(super) struct Unit {
    /// From the top of the source.
    pub path: PathBuf,
    /// Addresses in the running kernel.
    pub code: Vec<Range<u64>>,
}

impl DebugFile {
    /// Reads the given file, which must fit, or else the first installed one that does.
    pub fn find(
        kernel: &Kernel,
        given: Option<&Path>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>, Error> {
        let kernel_notes = fs::read(kernel.root().join("sys/kernel/notes")).unwrap_or_default();
        let id = build_id_in_notes(&kernel_notes);
        let symbols = kernel.symbols()?;
        let anchor = symbols.named(ANCHOR).next().map(|it| it.address);
        let read = |path: &Path| {
            let units = read_units(path, id, anchor.filter(|&address| address != 0));
            let path = path.to_owned();
            units
                .map_err(|cause| format!("cannot use {}: {cause}", path.display()))
                .map(|units| Self { path, units })
        };
        if let Some(path) = given {
            return read(path).map(Some).map_err(|summary| {
                let release = kernel.release();
                Error::new(ErrorKind::Environment, summary).hint(format!(
                    "--vmlinux takes the unstripped vmlinux of the running kernel, {release}"
                ))
            });
        }
        let places = vmlinux_places(kernel.root(), kernel.release(), id);
        for path in places.iter().filter(|it| it.is_file()) {
            match read(path) {
                Ok(file) => return Ok(Some(file)),
                Err(note) if !notes.contains(&note) => notes.push(note),
                Err(_) => {}
            }
        }
        Ok(None)
    }
}

fn read_units(path: &Path, id: Option<&[u8]>, anchor: Option<u64>) -> Result<Vec<Unit>, String> {
    let id = id.ok_or("/sys/kernel/notes has no build id to check it against")?;
    let file = DebugElf::open(path, id, "the running kernel")?.with_dwarf()?;
    let elf = file.elf()?;
    let anchor = anchor.ok_or("the kernel hides its addresses; `kflame doctor` says why")?;
    let linked = elf.symbol_by_name(ANCHOR).ok_or("it has no symbol table")?;
    let mut units = parse(&file.sections()?, anchor.wrapping_sub(linked.address()))
        .map_err(|error| format!("its DWARF is damaged: {error}"))?;
    strip_source_root(&mut units);
    Ok(units)
}

fn parse(sections: &Sections, shift: u64) -> gimli::Result<Vec<Unit>> {
    let dwarf = sections.dwarf();
    let mut units = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let Some(name) = unit.name else { continue };
        let mut code = Vec::new();
        let mut ranges = dwarf.unit_ranges(&unit)?;
        while let Some(range) = ranges.next()? {
            // The linker leaves discarded code at address zero.
            if range.begin != 0 {
                code.push(range.begin.wrapping_add(shift)..range.end.wrapping_add(shift));
            }
        }
        let path = PathBuf::from(&*name.to_string_lossy());
        units.push(Unit { path, code });
    }
    Ok(units)
}

/// A build outside the source folder names its files by longer paths.
fn strip_source_root(units: &mut [Unit]) {
    let main = units.iter().find(|it| it.path.ends_with("init/main.c"));
    let root = main.and_then(|it| it.path.ancestors().nth(2));
    let root = root.map(Path::to_owned).unwrap_or_default();
    for unit in units {
        if let Ok(path) = unit.path.strip_prefix(&root) {
            unit.path = path.to_owned();
        }
    }
}

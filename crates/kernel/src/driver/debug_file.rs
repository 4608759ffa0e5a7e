//! The source files of the running kernel and their addresses, from its DWARF.

use std::{
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
};

use gimli::{EndianSlice, RunTimeEndian};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol};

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
        let id = build_id(&kernel_notes);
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
        for path in usual_places(kernel, id).iter().filter(|it| it.is_file()) {
            match read(path) {
                Ok(file) => return Ok(Some(file)),
                Err(note) if !notes.contains(&note) => notes.push(note),
                Err(_) => {}
            }
        }
        Ok(None)
    }
}

fn usual_places(kernel: &Kernel, id: Option<&[u8]>) -> Vec<PathBuf> {
    let release = kernel.release();
    let by_id = id
        .and_then(<[u8]>::split_first)
        .map(|(first, rest)| format!("usr/lib/debug/.build-id/{first:02x}/{}.debug", hex(rest)));
    let by_release = [
        format!("usr/lib/debug/boot/vmlinux-{release}"),
        format!("usr/lib/debug/boot/vmlinux-{release}.debug"),
        format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
        format!("lib/modules/{release}/build/vmlinux"),
        format!("boot/vmlinux-{release}"),
    ];
    let places = by_release.into_iter().chain(by_id);
    places.map(|place| kernel.root().join(place)).collect()
}

fn read_units(path: &Path, id: Option<&[u8]>, anchor: Option<u64>) -> Result<Vec<Unit>, String> {
    // Checked before opening, which would block on a pipe.
    if !path.metadata().map_err(|it| it.to_string())?.is_file() {
        return Err("it is not a file".into());
    }
    let file = File::open(path).map_err(|it| it.to_string())?;
    // SAFETY: the map is only read, and is dropped on return. Debug files are replaced rather than
    // rewritten in place. Mapping spares reading hundreds of megabytes for a few pages of them.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(|it| it.to_string())?;
    let elf = object::File::parse(&*bytes)
        .map_err(|_| "it is not a whole ELF file (a compressed vmlinuz has no DWARF)")?;

    let running = id.ok_or("/sys/kernel/notes has no build id to check it against")?;
    let own = elf.build_id().ok().flatten().ok_or("it has no build id")?;
    if own != running {
        let (own, running) = (hex(own), hex(running));
        return Err(format!(
            "its build id is {own}, and the running kernel's is {running}"
        ));
    }
    let info = elf.section_by_name(".debug_info");
    let stored = info.ok_or("it has no DWARF")?.compressed_file_range();
    if stored.is_ok_and(|it| it.format != CompressionFormat::None) {
        return Err(
            "its DWARF is compressed; `objcopy --decompress-debug-sections` undoes that".into(),
        );
    }
    let anchor = anchor.ok_or("the kernel hides its addresses; `kflame doctor` says why")?;
    let linked = elf.symbol_by_name(ANCHOR).ok_or("it has no symbol table")?;
    let mut units = parse(&elf, anchor.wrapping_sub(linked.address()))
        .map_err(|error| format!("its DWARF is damaged: {error}"))?;
    strip_source_root(&mut units);
    Ok(units)
}

fn parse(elf: &object::File, shift: u64) -> gimli::Result<Vec<Unit>> {
    let endian = match elf.is_little_endian() {
        true => RunTimeEndian::Little,
        false => RunTimeEndian::Big,
    };
    let dwarf = gimli::Dwarf::load(|id| {
        let data = elf.section_by_name(id.name()).and_then(|it| it.data().ok());
        gimli::Result::Ok(EndianSlice::new(data.unwrap_or_default(), endian))
    })?;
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

/// The GNU build id among ELF notes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size);
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

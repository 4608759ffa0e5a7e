//! Names places in user-space ELF files: a file and an offset into it give a function.
//!
//! The files may be anyone's, so none is mapped, and only so much of each is read.

mod demangle;
mod elf;
mod file;
pub mod inlines;

use std::fs::File;
use std::io;
use std::path::Path;

use elf::Tables;
pub use file::open_regular;

/// Where distributions install separate debug files.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// A place in a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, without parameters or a hash.
    pub name: String,
    /// The function's address as it was linked, which tells namesakes apart.
    pub start: u64,
    /// From the function's start.
    pub offset: u64,
}

/// The functions of one program or shared library.
pub struct Object {
    own: Tables,
    debug: Option<Tables>,
}

impl Object {
    /// Also reads the file's separate debug file, if `debug_folder` has one under its build id.
    pub fn read(file: &File, debug_folder: &Path) -> io::Result<Self> {
        let own = Tables::read(file)?;
        let debug = own.build_id.as_deref();
        let debug = debug.and_then(|id| debug_tables(id, debug_folder));
        Ok(Self { own, debug })
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.own.build_id.as_deref()
    }

    /// The function that holds this byte of the file. The nearest one is never taken in its place.
    pub fn symbol_at(&self, file_offset: u64) -> Option<Symbol> {
        let address = self.own.address_of(file_offset)?;
        let mut tables = self.debug.iter().chain([&self.own]);
        let (name, start) = tables.find_map(|it| it.function_at(address))?;
        Some(Symbol {
            name: demangle::readable(&String::from_utf8_lossy(name)),
            start,
            offset: address - start,
        })
    }
}

fn debug_tables(build_id: &[u8], folder: &Path) -> Option<Tables> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = folder.join(format!(".build-id/{first:02x}/{rest}.debug"));
    let tables = Tables::read(&open_regular(&path, |_| true).ok()?).ok()?;
    (tables.build_id.as_deref() == Some(build_id)).then_some(tables)
}

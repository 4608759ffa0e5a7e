//! Names places in code: in user-space ELF files, and in the kernel and its modules.
//!
//! An [`Object`] gives the function at an offset into a file. The file may be anyone's, so it is
//! not mapped, and only so much of it is read. [`Kallsyms`] does the same for a kernel's addresses,
//! and [`inlines`] adds lines and inlined functions from the kernel's DWARF.

mod build_id;
mod elf;
mod file;
pub mod inlines;
mod kallsyms;
mod kcore;
mod kernel_image;
mod kernel_symbol;
mod landing_pads;
mod plt;
mod unpack;
mod vdso;

use std::fs::File;
use std::io;
use std::path::Path;

pub use build_id::{build_id_in_hex, build_id_in_notes, debug_file_in};
use elf::Tables;
pub use elf::build_id_of;
pub use file::open_regular;
pub use kallsyms::Kallsyms;
pub use kcore::Kcore;
pub use kernel_image::KernelImage;
pub use kernel_symbol::KernelSymbol;
pub use landing_pads::LandingPads;
use plt::Callee;
pub use unpack::unpacked;

/// Where distributions install separate debug files.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Ends the name of a PLT stub, as in `read@plt`.
pub const STUB_SUFFIX: &str = "@plt";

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

/// Which of a function's several names to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    /// The one that a programmer would have called.
    Plainest,
    /// The one that `perf script` prints.
    AsPerf,
}

/// The functions of one program or shared library.
pub struct Object {
    own: Tables,
    debug: Option<Tables>,
    alias: Alias,
}

impl Object {
    /// Also reads the file's separate debug file, if `debug_folder` has one under its build id.
    pub fn read(file: &File, debug_folder: &Path) -> io::Result<Self> {
        let own = Tables::read(file)?;
        let debug = own.build_id.as_deref();
        let debug = debug.and_then(|id| debug_tables(id, debug_folder));
        let alias = Alias::Plainest;
        Ok(Self { own, debug, alias })
    }

    pub fn preferring(self, alias: Alias) -> Self {
        Self { alias, ..self }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.own.build_id.as_deref()
    }

    /// The memory that its tables take.
    pub fn bytes_held(&self) -> usize {
        self.own.bytes_held() + self.debug.as_ref().map_or(0, Tables::bytes_held)
    }

    /// The function that holds this byte of the file. The nearest one is never taken in its place.
    pub fn symbol_at(&self, file_offset: u64) -> Option<Symbol> {
        self.symbol_at_address(self.own.address_of(file_offset)?)
    }

    /// The linked address of a mapping of this size, if it is all the file's code. This works for a
    /// debug file, which has lost the offsets of the file that was mapped.
    pub fn address_of_code_mapping(&self, bytes: u64) -> Option<u64> {
        let [code] = &self.own.code[..] else {
            return None;
        };
        [4 << 10, 16 << 10, 64 << 10].into_iter().find_map(|page| {
            let start = code.start - code.start % page;
            (code.end.checked_next_multiple_of(page)? - start == bytes).then_some(start)
        })
    }

    /// As [`Self::symbol_at`], for an address as it was linked.
    pub fn symbol_at_address(&self, address: u64) -> Option<Symbol> {
        let function_at = |address, alias| {
            let mut tables = self.debug.iter().chain([&self.own]);
            tables.find_map(|it| it.function_at(address, alias))
        };
        let stub = || {
            let stub = self.own.stub_at(address)?;
            let name = match stub.callee {
                Callee::Named(ref name) => &name[..],
                Callee::At(start) => function_at(start, Alias::Plainest)?.0,
            };
            Some(((name, stub.addresses.start), STUB_SUFFIX))
        };
        let ((name, start), suffix) = function_at(address, self.alias)
            .zip(Some(""))
            .or_else(stub)?;
        Some(Symbol {
            name: kflame_profile::demangle::readable(&String::from_utf8_lossy(name)) + suffix,
            start,
            offset: address - start,
        })
    }
}

fn debug_tables(build_id: &[u8], folder: &Path) -> Option<Tables> {
    let path = debug_file_in(folder, build_id)?;
    let tables = Tables::read(&open_regular(&path, |_| true).ok()?).ok()?;
    (tables.build_id.as_deref() == Some(build_id)).then_some(tables)
}

//! Chooses the best evidence there is for a driver that is built into the kernel.

use std::{fs, ops::Range};

use super::{
    DriverOptions, Found,
    debug_file::{DebugFile, Unit},
    messages,
    naming::Catalogue,
    ranges, sources, span,
};
use crate::{Error, ErrorKind, Kernel, Symbols, resolve::some_of};

pub(super) fn find(
    kernel: &Kernel,
    catalogue: &Catalogue,
    module: &str,
    options: &DriverOptions,
    notes: &mut Vec<String>,
) -> Result<Found, Error> {
    let symbols = kernel.symbols()?;
    let family = catalogue.family(module);
    let modules = some_of(&family);

    if options.vmlinux.is_none() && !symbols.hidden() {
        let path = kernel.modules_folder().join("modules.builtin.ranges");
        let text = fs::read_to_string(path).unwrap_or_default();
        let positions = within(symbols, &ranges::of(&text, &family, symbols));
        if !positions.is_empty() {
            let source = format!("modules.builtin.ranges ({modules})");
            return Ok(Found {
                positions,
                source,
                is_guessed: false,
            });
        }
    }

    let debug = DebugFile::find(kernel, options.vmlinux.as_deref(), notes)?;
    if let Some(debug) = &debug {
        let (units, what) = sources::of_module(&debug.units, catalogue, symbols, module);
        if !units.is_empty() {
            return Ok(in_units(symbols, debug, &units, &what));
        }
    }

    let advice = match debug {
        Some(_) => "no source file has its name, so give its file or folder in place of the name",
        None => "for the exact set, install the kernel's debug package or give --vmlinux",
    };
    let note = format!(
        "a built-in driver's functions are inferred, so some may be missing or foreign; {advice}"
    );
    if !notes.contains(&note) {
        notes.push(note);
    }
    let witnesses = messages::witnesses(kernel, symbols, catalogue, module);
    Ok(Found {
        positions: span::infer(symbols, catalogue, &family, &witnesses).collect(),
        source: format!("the address span of names, initcalls and debug messages ({modules})"),
        is_guessed: true,
    })
}

/// The functions of a file or folder of the kernel's source.
pub(super) fn find_path(
    kernel: &Kernel,
    path: &str,
    options: &DriverOptions,
    notes: &mut Vec<String>,
) -> Result<Found, Error> {
    let refusal = |cause: &str| {
        let summary = format!("cannot find the functions of `{path}`: {cause}");
        Error::new(ErrorKind::NotFound, summary)
    };
    let Some(debug) = DebugFile::find(kernel, options.vmlinux.as_deref(), notes)? else {
        return Err(refusal("a source path needs the kernel's DWARF")
            .hints(notes.drain(..))
            .hint("install the kernel's debug package or give --vmlinux; or name a module"));
    };
    let is_inside = |unit: &&Unit| unit.path.starts_with(path);
    let units: Vec<&Unit> = debug.units.iter().filter(is_inside).collect();
    if units.is_empty() {
        return Err(refusal("nothing there was built into this kernel")
            .hint("write the path from the top of the source, as in drivers/char/tpm"));
    }
    Ok(in_units(kernel.symbols()?, &debug, &units, path))
}

fn in_units(symbols: &Symbols, debug: &DebugFile, units: &[&Unit], what: &str) -> Found {
    let ranges: Vec<_> = units.iter().flat_map(|it| it.code.clone()).collect();
    Found {
        positions: within(symbols, &ranges),
        source: format!("the DWARF in {} ({what})", debug.path.display()),
        is_guessed: false,
    }
}

fn within(symbols: &Symbols, ranges: &[Range<u64>]) -> Vec<usize> {
    // `__exit` code lies outside the text, and is freed after boot.
    let bound = |name| symbols.named(name).next().map(|it| it.address);
    let text = bound("_stext").unwrap_or(0)..bound("_etext").unwrap_or(u64::MAX);
    let in_text = ranges.iter().filter(|it| text.contains(&it.start));
    in_text.flat_map(|it| symbols.positions_in(it)).collect()
}

//! The functions and tracepoints that fit a target, whether or not they can be hooked.

use kflame_profile::demangle::kernel_name;

use crate::names::{self, base_name};
use crate::{Error, Function, FunctionTarget, Kernel, Symbols, Tracepoint, TracepointTarget, glob};

/// Every tracepoint has a function of this prefix, which calls its probes.
pub(super) const ITERATOR: &str = "__traceiter_";

/// A tracepoint's category and name. The category is empty when tracefs cannot be read.
pub(super) type Event<'a> = (&'a str, &'a str);

/// The functions that fit the target, hookable or not, in address order.
pub(crate) fn functions(symbols: &Symbols, target: &FunctionTarget) -> Vec<Function> {
    let by_glob = target.is_glob();
    let fits = |&position: &usize| {
        let symbol = symbols.at(position);
        let is_function = match target.offset {
            None => target.fits_name(symbol.name) && why_no_entry(symbols, position).is_none(),
            // An offset means nothing in a clone, but a `.cold` part has instructions too.
            Some(_) => symbol.name == target.name && !symbols.is_variable(position),
        };
        is_function && target.fits_module(symbol.module)
    };
    let describe = |position| Function {
        offset: target.offset.unwrap_or(0),
        ..describe(symbols, position, by_glob)
    };
    let mut found: Vec<Function> = if glob::is_glob(&target.name) || target.is_rust_path() {
        (0..symbols.len()).filter(fits).map(describe).collect()
    } else {
        let family = symbols.family(base_name(&target.name));
        family.filter(fits).map(describe).collect()
    };
    if target.namesake.is_some() {
        found.retain(|f| {
            kernel_name(&f.name) == kernel_name(&target.name)
                && f.namesake.or(Some(1)) == target.namesake
        });
    }
    found
}

/// Why no call can ever arrive at this symbol, if that is so.
pub(crate) fn why_no_entry(symbols: &Symbols, position: usize) -> Option<&'static str> {
    let symbol = symbols.at(position);
    if symbol.is_generated() {
        Some("it is a BPF program or a trampoline, not a kernel function")
    } else if names::is_label(symbol.name) {
        Some("it marks a place in the code, and is not a function")
    } else if names::has_suffix(symbol.name, "cold") {
        Some("it is the rarely run part of a function, and is jumped to rather than called")
    } else if symbols.is_boot_only(position) {
        Some("it ran only during boot (`__init`), and its code has been freed")
    } else if symbols.is_variable(position) {
        Some("it lies outside the kernel's code, as a variable does")
    } else {
        None
    }
}

pub(crate) fn describe(symbols: &Symbols, position: usize, by_glob: bool) -> Function {
    let symbol = symbols.at(position);
    let (mut anywhere, mut in_module, mut place) = (0, 0, 0);
    for other_position in symbols.family(base_name(symbol.name)) {
        let other = symbols.at(other_position);
        if other.name == symbol.name {
            anywhere += 1;
            if other.module == symbol.module {
                in_module += 1;
                place += u32::from(other_position <= position);
            }
        }
    }
    Function {
        name: symbol.name.to_owned(),
        module: symbol.module.map(str::to_owned),
        address: symbol.address,
        namesake: (in_module > 1).then_some(place),
        offset: 0,
        unique_name: anywhere == 1,
        by_glob,
    }
}

/// The tracepoints that fit the target, without their ids and modules.
pub(super) fn tracepoints(
    kernel: &Kernel,
    target: &TracepointTarget,
) -> Result<Vec<Tracepoint>, Error> {
    let fits_category = |category: &str| match target.category.as_deref() {
        None | Some("*") => true,
        // With no categories to go by, `tp:net:*` must not stand for every tracepoint there is.
        Some(_) if category.is_empty() => !glob::is_glob(&target.name),
        Some(pattern) => {
            glob::matches(&pattern.replace('-', "_"), &category.replace('-', "_"))
                || glob::matches(pattern, category)
        }
    };
    let mut events = events(kernel)?;
    events.retain(|(category, name)| glob::matches(&target.name, name) && fits_category(category));
    events.sort_unstable();
    events.dedup();
    let by_glob = target.is_glob();
    Ok(events
        .into_iter()
        .map(|e| describe_event(e, by_glob))
        .collect())
}

pub(super) fn events(kernel: &Kernel) -> Result<Vec<Event<'_>>, Error> {
    if let Ok(events) = kernel.events() {
        return Ok(events.lines().filter_map(|l| l.split_once(':')).collect());
    }
    let symbols = kernel.symbols()?.iter();
    let names = symbols.filter_map(|symbol| symbol.name.strip_prefix(ITERATOR));
    Ok(names
        .filter(|n| !n.contains('.'))
        .map(|n| ("", n))
        .collect())
}

pub(super) fn describe_event((category, name): Event, by_glob: bool) -> Tracepoint {
    Tracepoint {
        category: category.to_owned(),
        name: name.to_owned(),
        id: None,
        module: None,
        by_glob,
    }
}

//! Explains a target that names nothing.

use super::{matching, similar, some_of};
use crate::{
    Error, ErrorKind, FunctionTarget, Kernel, Symbols, TracepointTarget, closest, glob, installed,
    names::base_name,
};

const MOST_NAMES: usize = 3;

/// `lead` opens the message: "cannot hook" or "nothing matches".
pub(crate) fn function(
    kernel: &Kernel,
    symbols: &Symbols,
    target: &FunctionTarget,
    lead: &str,
) -> Error {
    let (cause, hints) = wrong_number(symbols, target)
        .or_else(|| wrong_module(kernel, symbols, target))
        .or_else(|| no_entry(symbols, target))
        .unwrap_or_else(|| unknown_function(kernel, symbols, target));
    Error::new(ErrorKind::NotFound, format!("{lead} `{target}`: {cause}")).hints(hints)
}

/// A cause, and hints on what to do about it.
type Explanation = (String, Vec<String>);

fn wrong_number(symbols: &Symbols, target: &FunctionTarget) -> Option<Explanation> {
    let number = target.namesake?;
    let mut any_number = target.clone();
    any_number.namesake = None;
    let found = matching::functions(symbols, &any_number);
    let cause = format!("no function of that name has the number {number}");
    (!found.is_empty()).then(|| (cause, vec![format!("this kernel has {}", some_of(&found))]))
}

fn wrong_module(
    kernel: &Kernel,
    symbols: &Symbols,
    target: &FunctionTarget,
) -> Option<Explanation> {
    let module = target.module.as_deref()?;
    let name = &target.name;
    let mut hints = Vec::new();
    if !glob::is_glob(name) {
        let mut anywhere = target.clone();
        anywhere.module = None;
        let found = matching::functions(symbols, &anywhere);
        if !found.is_empty() {
            hints.push(format!(
                "without the module, `{name}` finds {}",
                some_of(&found)
            ));
        }
    }
    if symbols.iter().any(|s| target.fits_module(s.module)) {
        return (!hints.is_empty()).then(|| (format!("`{module}` has no such function"), hints));
    }

    let folder = kernel.modules_folder();
    let fitting = |names: Vec<String>| names.into_iter().find(|m| glob::matches(module, m));
    let cause = if let Some(module) = fitting(installed::loadable(&folder)) {
        hints.push(format!("load it with `sudo modprobe {module}`"));
        format!("module `{module}` is not loaded")
    } else if let Some(module) = fitting(installed::built_in(&folder)) {
        if hints.is_empty() {
            hints.push(format!(
                "leave out the module: `kflame list '{module}*'` may show its functions"
            ));
        }
        format!("`{module}` is built into this kernel, so its functions belong to no module")
    } else {
        let category = TracepointTarget {
            category: Some(module.to_owned()),
            name: name.clone(),
        };
        if matching::tracepoints(kernel, &category).is_ok_and(|found| !found.is_empty()) {
            hints.push(format!("for tracepoints, write `{category}`"));
        }
        let mut loaded: Vec<&str> = symbols.iter().filter_map(|s| s.module).collect();
        loaded.dedup();
        hints.extend(closest_hint(&closest(&literal(module), loaded, MOST_NAMES)));
        hints.push("`lsmod` shows the loaded modules; a built-in driver takes no prefix".into());
        format!("no module `{module}` is loaded")
    };
    Some((cause, hints))
}

fn no_entry(symbols: &Symbols, target: &FunctionTarget) -> Option<Explanation> {
    let base = base_name(&target.name);
    let position = symbols.family(base).find(|&position| {
        let symbol = symbols.at(position);
        symbol.name == target.name && target.fits_module(symbol.module)
    })?;
    let cause = matching::why_no_entry(symbols, position)?;
    let hint = if base == target.name {
        list_hint(base)
    } else {
        format!("hook `{base}` instead")
    };
    Some((cause.to_owned(), vec![hint]))
}

fn unknown_function(kernel: &Kernel, symbols: &Symbols, target: &FunctionTarget) -> Explanation {
    let name = &target.name;
    let wanted = literal(name);
    let mut hints = Vec::new();
    if let Some(module) = installed::exporter(&kernel.modules_folder(), name)
        && symbols.iter().all(|s| s.module != Some(&module))
    {
        hints.push(format!("load it with `sudo modprobe {module}`"));
        return (
            format!("it is in module `{module}`, which is not loaded"),
            hints,
        );
    }
    hints.extend(tracepoint_of_that_name(kernel, name));
    hints.extend(closest_hint(&similar::near_functions(
        symbols, &wanted, MOST_NAMES,
    )));
    hints.push(if glob::is_glob(name) {
        "a glob must match the whole name, and sees only the modules that are loaded".into()
    } else {
        "if the name is right, it may be inlined (hook its caller), or in a module that is not \
         loaded"
            .into()
    });
    hints.push(match &target.module {
        Some(module) => format!("`kflame list '{module}:*'` shows what can be hooked"),
        None => list_hint(&wanted),
    });
    let owner = match &target.module {
        Some(module) => format!("`{module}`"),
        None => "this kernel".to_owned(),
    };
    (format!("{owner} has no such function"), hints)
}

pub(super) fn tracepoint_of_that_name(kernel: &Kernel, name: &str) -> Option<String> {
    // In the source, the tracepoint `foo` is a call of `trace_foo`.
    let find = |name: &str| {
        let target = TracepointTarget {
            category: None,
            name: name.to_owned(),
        };
        let found = matching::tracepoints(kernel, &target).ok();
        found.filter(|found| !found.is_empty())
    };
    let found = find(name).or_else(|| find(name.strip_prefix("trace_")?))?;
    Some(match &found[..] {
        [only] => format!("a tracepoint has that name: {only}"),
        several => format!("tracepoints have that name: {}", some_of(several)),
    })
}

pub(super) fn tracepoint(kernel: &Kernel, target: &TracepointTarget, lead: &str) -> Error {
    let name = &target.name;
    let error = |cause| Error::new(ErrorKind::NotFound, format!("{lead} `{target}`: {cause}"));
    if let Some(problem) = kernel.tracefs_problem()
        && ((target.category.is_some() && glob::is_glob(name)) || name.starts_with("sys_e"))
    {
        return error("only tracefs lists categories and system call events")
            .hint(problem.cause)
            .hint(problem.fix);
    }

    let events = matching::events(kernel).unwrap_or_default();
    let mut categories: Vec<&str> = events.iter().map(|(category, _)| *category).collect();
    categories.dedup();
    let mut hints = Vec::new();
    let mut listing = "tp:*".to_owned();
    match target.category.as_deref() {
        Some(category) if categories.contains(&category) => listing = format!("tp:{category}:*"),
        Some(category) if glob::is_glob(name) => {
            let near = closest(&literal(category), categories, MOST_NAMES);
            let near: Vec<String> = near.iter().map(|c| format!("tp:{c}:{name}")).collect();
            hints.extend(closest_hint(&near));
        }
        None if categories.contains(&name.as_str()) => {
            hints.push(format!(
                "`{name}` is a category: `tp:{name}:*` names all of it"
            ));
        }
        _ => {}
    }
    hints.extend(closest_hint(&similar::near_tracepoints(
        kernel,
        &literal(name),
        MOST_NAMES,
    )));
    if kernel
        .symbols()
        .is_ok_and(|s| s.named(name).next().is_some())
    {
        hints.push(format!(
            "a function has that name: write `{name}`, without `tp:`"
        ));
    }
    error("this kernel has no such tracepoint")
        .hints(hints)
        .hint("a module's tracepoints exist only while it is loaded")
        .hint(format!(
            "`kflame list '{listing}'` shows what can be hooked"
        ))
}

fn closest_hint(names: &[impl std::fmt::Display]) -> Option<String> {
    (!names.is_empty()).then(|| format!("closest: {}", some_of(names)))
}

/// Suggests a glob from the name's first word: `tpm_*` for `tpm_dev_transmit`.
fn list_hint(name: &str) -> String {
    let pattern = match name.trim_start_matches('_').split_once('_') {
        Some((word, _)) if name.starts_with('_') => format!("*{word}_*"),
        Some((word, _)) => format!("{word}_*"),
        None => format!("*{name}*"),
    };
    format!("`kflame list '{pattern}'` shows what can be hooked")
}

/// The pattern without its wildcards.
fn literal(pattern: &str) -> String {
    pattern.replace(['*', '?', '[', ']', '!', '^'], "")
}

//! Chooses the functions that a target stands for.

use kflame_profile::demangle::kernel_name;

use super::{Resolution, functions_counted, matching, missing, refusal, some_of};
use crate::{
    Error, ErrorKind, Function, FunctionTarget, Kernel, Problem, Site, Symbols, machinery, names,
};

pub(super) fn resolve(kernel: &Kernel, target: &FunctionTarget) -> Result<Resolution, Error> {
    if let Some(problem) = hook_problem(kernel, target.is_glob()) {
        return Err(refusal(target, ErrorKind::Environment, &problem.cause)
            .hints(missing::tracepoint_of_that_name(kernel, &target.name))
            .hint(problem.fix));
    }
    let symbols = kernel.symbols()?;
    let found = matching::functions(symbols, target);
    if found.is_empty() {
        return Err(missing::function(kernel, symbols, target, "cannot hook"));
    }
    let (functions, mut notes) = if target.is_glob() {
        choose_by_glob(kernel, target, found)?
    } else {
        choose_by_name(kernel, symbols, target, found)?
    };
    let silenced = kernel.environment().ftrace_problem();
    notes.extend(silenced.map(|problem| problem.in_one_line()));
    let sites = functions.into_iter().map(Site::Function).collect();
    Ok(Resolution { sites, notes })
}

/// Whether the kernel has no way to hook functions. With no kprobes that leaves only ftrace, so a
/// request that `needs_list` of ftrace's functions anyway also takes a refusal of it as a no.
pub(crate) fn hook_problem(kernel: &Kernel, needs_list: bool) -> Option<Problem> {
    let environment = kernel.environment();
    let ftrace_refuses = || kernel.tracefs().is_ok() && kernel.traceable().is_err();
    if needs_list && !environment.kprobe_pmu && ftrace_refuses() {
        return Some(Problem::no_function_hooks());
    }
    environment.function_hook_problem()
}

type Choice = Result<(Vec<Function>, Vec<String>), Error>;

fn choose_by_name(
    kernel: &Kernel,
    symbols: &Symbols,
    target: &FunctionTarget,
    found: Vec<Function>,
) -> Choice {
    let name = &target.name;
    if let Some(reason) = machinery::hazard(name) {
        return Err(refusal(target, ErrorKind::Refused, reason)
            .hint("hook a function that calls it instead"));
    }
    if symbols.hidden() && found.iter().any(|function| function.namesake.is_some()) {
        let problem = kernel.environment().hidden_addresses();
        let cause = "several functions have that name, and only their addresses tell them apart";
        return Err(refusal(target, ErrorKind::Environment, cause)
            .hint(problem.cause)
            .hint(problem.fix));
    }

    if target.offset.is_some() && found.len() > 1 {
        let cause = format!("several functions have that name: {}", some_of(&found));
        return Err(refusal(target, ErrorKind::Refused, &cause).hint("name one of them"));
    }
    if let Some(bytes) = symbols.bytes_from(found[0].address)
        && found[0].offset >= bytes
    {
        let cause = format!("no instruction starts there, since the function has {bytes:#x} bytes");
        return Err(refusal(target, ErrorKind::Refused, &cause).hint("give a lower offset"));
    }
    let mut notes = copy_notes(name, &found);
    notes.extend(found.iter().filter_map(|f| alias_note(symbols, f)));
    Ok((found, notes))
}

/// Compilers and linkers merge identical functions, and a hook cannot tell their callers apart.
fn alias_note(symbols: &Symbols, function: &Function) -> Option<String> {
    let aliases = symbols.aliases(function.address).map(|symbol| symbol.name);
    let others: Vec<&str> = aliases
        .filter(|&name| name != function.name && !names::is_label(name))
        .collect();
    (!others.is_empty()).then(|| {
        let list = some_of(&others);
        format!("`{function}` is the same code as {list}: calls by every name are counted")
    })
}

/// Says which namesakes and clones a name has found.
fn copy_notes(name: &str, found: &[Function]) -> Vec<String> {
    let mut notes = Vec::new();
    let (exact, clones): (Vec<_>, Vec<_>) = found
        .iter()
        .partition(|f| f.name == name || kernel_name(&f.name) == name);
    if exact.len() > 1 {
        let (count, list) = (exact.len(), some_of(&exact));
        notes.push(format!(
            "{count} functions are named `{name}`: hooking {list}"
        ));
    }
    if !clones.is_empty() {
        let how = if exact.is_empty() { "only" } else { "also" };
        let list = some_of(&clones);
        notes.push(format!(
            "`{name}` exists {how} as a compiler's copy: hooking {list}"
        ));
    }
    if let [part] = found
        && part.is_part()
        && part.name != name
    {
        notes.push(format!(
            "calls that return from the inlined start of `{name}` never reach `{part}`"
        ));
    }
    notes
}

fn choose_by_glob(kernel: &Kernel, target: &FunctionTarget, mut found: Vec<Function>) -> Choice {
    let mut notes = keep_hookable(kernel, target, &mut found);
    notes.extend(drop_hidden_namesakes(kernel, target, &mut found));
    if found.is_empty() {
        return Err(none_hookable(target, notes));
    }
    Ok((found, notes))
}

/// Drops the namesakes if the kernel hides addresses, and returns a note on that.
pub(crate) fn drop_hidden_namesakes(
    kernel: &Kernel,
    target: &FunctionTarget,
    found: &mut Vec<Function>,
) -> Option<String> {
    if !kernel.symbols().ok()?.hidden() {
        return None;
    }
    let namesakes: Vec<_> = found.extract_if(.., |f| f.namesake.is_some()).collect();
    (!namesakes.is_empty()).then(|| {
        format!(
            "`{target}` skips namesakes, which hidden addresses leave no way to tell apart \
             ({}); {}",
            some_of(&namesakes),
            kernel.environment().hidden_addresses().fix,
        )
    })
}

/// Drops what ftrace cannot hook and what is unsafe to, and returns notes on that.
pub(crate) fn keep_hookable(
    kernel: &Kernel,
    target: &FunctionTarget,
    found: &mut Vec<Function>,
) -> Vec<String> {
    let mut notes = Vec::new();
    if found.is_empty() {
        return notes;
    }
    if kernel.traceable().is_ok() {
        found.retain(|function| kernel.is_traceable(function) == Some(true));
    } else {
        let why = match kernel.tracefs_problem() {
            Some(problem) => problem.in_one_line(),
            None => "tracefs has no readable list of them".to_owned(),
        };
        notes.push(format!(
            "could not check which functions ftrace can hook: {why}"
        ));
    }
    let is_unsafe = |function: &mut Function| machinery::hazard(&function.name).is_some();
    let skipped: Vec<Function> = found.extract_if(.., is_unsafe).collect();
    if !skipped.is_empty() {
        let (count, list) = (functions_counted(skipped.len()), some_of(&skipped));
        notes.push(format!("`{target}` skips {count} unsafe to hook: {list}"));
    }
    notes
}

pub(super) fn none_hookable(target: &FunctionTarget, notes: Vec<String>) -> Error {
    let summary = format!("no function that matches `{target}` can be hooked");
    let error = Error::new(ErrorKind::Refused, summary);
    if notes.is_empty() {
        return error.hint("ftrace lists none of them (`notrace`, `noinstr` or assembly code)");
    }
    error.hints(notes)
}

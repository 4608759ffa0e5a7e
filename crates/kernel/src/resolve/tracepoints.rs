//! Chooses the tracepoints that a target stands for.

use super::{Resolution, missing};
use crate::{Error, ErrorKind, Kernel, Site, Tracepoint, TracepointTarget, glob, hazards};

/// Every tracepoint has a function of this prefix, which calls its probes.
const ITERATOR: &str = "__traceiter_";

/// A tracepoint's category and name. The category is empty when tracefs cannot be read.
pub(super) type Event<'a> = (&'a str, &'a str);

pub(super) fn resolve(kernel: &Kernel, target: &TracepointTarget) -> Result<Resolution, Error> {
    let mut found = find(kernel, target)?;
    if found.is_empty() {
        return Err(missing::tracepoint(kernel, target, "cannot hook"));
    }
    let is_unsafe = |it: &mut Tracepoint| hazards::tracepoint_reason(&it.name).is_some();
    let skipped: Vec<_> = found.extract_if(.., is_unsafe).collect();
    let reason = skipped
        .first()
        .and_then(|it| hazards::tracepoint_reason(&it.name));
    if let Some(reason) = reason.filter(|_| found.is_empty()) {
        let error = Error::new(
            ErrorKind::Refused,
            format!("cannot hook `{target}`: {reason}"),
        );
        return Err(error.hint("`tp:lock:contention_begin` shows who waits for a lock"));
    }
    let names: Vec<_> = skipped.iter().map(Tracepoint::to_string).collect();
    let skip_note = reason.map(|_| {
        format!(
            "`{target}` skips what is unsafe to hook: {}",
            names.join(", ")
        )
    });
    for tracepoint in &mut found {
        let tracefs = kernel.tracefs().ok();
        tracepoint.id = tracefs.and_then(|t| t.event_id(&tracepoint.category, &tracepoint.name));
        tracepoint.module = module(kernel, tracepoint);
    }
    let unchecked = target.category.as_ref().and_then(|_| tracefs_note(kernel));
    Ok(Resolution {
        sites: found.into_iter().map(Site::Tracepoint).collect(),
        notes: unchecked.into_iter().chain(skip_note).collect(),
    })
}

/// The tracepoints that fit the target, without their ids and modules.
pub(super) fn find(kernel: &Kernel, target: &TracepointTarget) -> Result<Vec<Tracepoint>, Error> {
    let fits_category = |category: &str| match target.category.as_deref() {
        None | Some("*") => true,
        // With no categories to go by, `tp:net:*` must not stand for every tracepoint there is.
        Some(_) if category.is_empty() => !glob::is_glob(&target.name),
        Some(pattern) => {
            glob::matches(&pattern.replace('-', "_"), &category.replace('-', "_"))
                || glob::matches(pattern, category)
        }
    };
    let mut events = all(kernel)?;
    events.retain(|(category, name)| glob::matches(&target.name, name) && fits_category(category));
    events.sort_unstable();
    events.dedup();
    let by_glob = target.is_glob();
    Ok(events.into_iter().map(|e| describe(e, by_glob)).collect())
}

pub(super) fn all(kernel: &Kernel) -> Result<Vec<Event<'_>>, Error> {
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

pub(super) fn describe((category, name): Event, by_glob: bool) -> Tracepoint {
    Tracepoint {
        category: category.to_owned(),
        name: name.to_owned(),
        id: None,
        module: None,
        by_glob,
    }
}

/// What is unknown about tracepoints when tracefs cannot be read.
pub(super) fn tracefs_note(kernel: &Kernel) -> Option<String> {
    let problem = kernel.tracefs_problem()?;
    Some(format!(
        "could not read tracepoint categories or system call events: {}; {}",
        problem.cause, problem.fix
    ))
}

fn module(kernel: &Kernel, Tracepoint { category, name, .. }: &Tracepoint) -> Option<String> {
    // BTF is much quicker to read than kallsyms, and settles most tracepoints.
    let typedef = format!("btf_trace_{name}");
    if category == "syscalls" || kernel.btf().is_ok_and(|b| b.typedef(&typedef).is_some()) {
        return None;
    }
    let iterator = format!("{ITERATOR}{name}");
    let symbol = kernel.symbols().ok()?.named(&iterator).next()?;
    symbol.module.map(str::to_owned)
}

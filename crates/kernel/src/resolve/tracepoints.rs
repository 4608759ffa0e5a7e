//! Chooses the tracepoints that a target stands for.

use super::matching::{self, ITERATOR};
use super::{Resolution, missing, refusal};
use crate::{Error, ErrorKind, Kernel, Site, Tracepoint, TracepointTarget, machinery};

impl Kernel {
    /// A tracepoint of the kernel proper, even one that is unsafe for programs which take locks.
    pub fn own_tracepoint(&self, category: &str, name: &str) -> Result<Site, Error> {
        let target = TracepointTarget {
            category: Some(category.into()),
            name: name.into(),
        };
        let found = matching::tracepoints(self, &target)?.pop();
        let found = found.ok_or_else(|| missing::tracepoint(self, &target, "cannot hook"))?;
        Ok(Site::Tracepoint(Tracepoint {
            id: self
                .tracefs()
                .ok()
                .and_then(|it| it.event_id(category, name)),
            ..found
        }))
    }
}

pub(super) fn resolve(kernel: &Kernel, target: &TracepointTarget) -> Result<Resolution, Error> {
    let mut found = matching::tracepoints(kernel, target)?;
    if found.is_empty() {
        return Err(missing::tracepoint(kernel, target, "cannot hook"));
    }
    let is_unsafe = |it: &mut Tracepoint| machinery::tracepoint_hazard(&it.name).is_some();
    let skipped: Vec<_> = found.extract_if(.., is_unsafe).collect();
    let reason = skipped
        .first()
        .and_then(|it| machinery::tracepoint_hazard(&it.name));
    if let Some(reason) = reason.filter(|_| found.is_empty()) {
        let error = refusal(target, ErrorKind::Refused, reason);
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

/// What is unknown about tracepoints when tracefs cannot be read.
pub(super) fn tracefs_note(kernel: &Kernel) -> Option<String> {
    let why = kernel.tracefs_problem()?.in_one_line();
    Some(format!(
        "could not read tracepoint categories or system call events: {why}"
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

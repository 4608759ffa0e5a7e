//! Lists what can be hooked.

use super::{Resolution, functions, matching, missing, tracepoints};
use crate::{Error, FunctionTarget, Kernel, Site, Target, TracepointTarget};

impl Kernel {
    /// The hookable functions that fit the pattern, then the tracepoints, each sorted by name.
    ///
    /// A bare name or glob is tried as both. The notes say what could not be checked. Fails if
    /// nothing fits.
    pub fn list(&self, pattern: Option<&Target>) -> Result<Resolution, Error> {
        match pattern {
            Some(Target::Function(target)) => list_both(self, target),
            Some(Target::Line(target)) => Err(target.refusal()),
            Some(Target::Tracepoint(target)) => {
                let mut listing = Resolution::default();
                add_tracepoints(self, target, &mut listing)?;
                if listing.sites.is_empty() {
                    return Err(missing::tracepoint(self, target, "nothing matches"));
                }
                Ok(listing)
            }
            None => self.list(Some(&"*".parse()?)),
        }
    }
}

fn list_both(kernel: &Kernel, target: &FunctionTarget) -> Result<Resolution, Error> {
    let symbols = kernel.symbols()?;
    let mut found = matching::functions(symbols, target);
    let any_function_fits = !found.is_empty();
    let mut listing = Resolution::default();
    match functions::hook_problem(kernel, any_function_fits) {
        Some(problem) if any_function_fits => {
            let note = format!("{}, so only tracepoints can be listed", problem.cause);
            listing.notes.push(note);
        }
        _ => {
            listing.notes = functions::keep_hookable(kernel, target, &mut found);
            found.sort_by(|a, b| (&a.name, &a.module).cmp(&(&b.name, &b.module)));
            listing.sites.extend(found.into_iter().map(Site::Function));
        }
    }
    if target.module.is_none() && target.namesake.is_none() {
        let same_name = TracepointTarget {
            category: None,
            name: target.name.clone(),
        };
        add_tracepoints(kernel, &same_name, &mut listing)?;
    }
    match (listing.sites.is_empty(), any_function_fits) {
        (false, _) => Ok(listing),
        (true, true) => Err(functions::none_hookable(target, listing.notes)),
        (true, false) => Err(missing::function(
            kernel,
            symbols,
            target,
            "nothing matches",
        )),
    }
}

fn add_tracepoints(
    kernel: &Kernel,
    target: &TracepointTarget,
    listing: &mut Resolution,
) -> Result<(), Error> {
    let mut found = matching::tracepoints(kernel, target)?;
    found.retain(|it| crate::machinery::tracepoint_hazard(&it.name).is_none());
    if !found.is_empty() {
        listing.notes.extend(tracepoints::tracefs_note(kernel));
    }
    listing
        .sites
        .extend(found.into_iter().map(Site::Tracepoint));
    Ok(())
}

//! Finds out whether a backend works, by attaching with it for a moment.

use kflame_kernel::Kernel;

use super::attacher::{Attacher, Request};
use super::kinds::{self, Flaw};
use super::plan::Plan;
use super::programs::Programs;
use crate::bpf::Loaded;
use crate::options::{Backend, Silent};

/// If it attaches to the first site, what speaks against it. If not, why not.
pub(crate) fn try_backend(
    kernel: &Kernel,
    object: &Loaded,
    programs: &dyn Programs,
    backend: Backend,
) -> Result<Option<String>, String> {
    let request = Request {
        kernel,
        programs,
        backend: Some(backend),
        follow_reload: false,
    };
    let mut silent = Silent;
    let plan = Plan::carry_out(Attacher::new(&request, object), true, &mut silent);
    let plan = plan.map_err(|error| error.to_string())?;
    if let Some(refusals) = plan.refusals.get(&0) {
        let reason = refusals
            .first()
            .map(|(_, it)| it.reason.replace("\n    ", " / "));
        return Err(reason.unwrap_or_default());
    }
    let best = kinds::in_order(&request).into_iter().take(1);
    let mut flaws: Vec<Flaw> = best
        .flat_map(|kind| kinds::flaws_of(kind, &request))
        .collect();
    flaws.extend(plan.flaws.iter().map(|&(_, flaw)| flaw));
    Ok(flaws.into_iter().max().map(|flaw| flaw.to_string()))
}

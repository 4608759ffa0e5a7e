//! Finds out which backends work, by attaching kflame's real program with each for a moment.

use kflame_kernel::{Kernel, Site, Target};

use super::attacher::{Attacher, Request};
use super::kinds::{self, Flaw};
use super::plan::Plan;
use crate::options::{Backend, Silent};

/// In every kernel, and never reached by a machine at work.
const QUIET_FUNCTION: &str = "kernel_restart";
const QUIET_TRACEPOINT: &str = "tp:oom:mark_victim";

pub struct BackendReport {
    pub backend: Backend,
    /// If it attaches, what speaks against it. If not, why not.
    pub result: Result<Option<String>, String>,
}

pub fn probe_backends(kernel: &Kernel) -> Vec<BackendReport> {
    let backends = [
        (Backend::Fentry, QUIET_FUNCTION),
        (Backend::Kprobe, QUIET_FUNCTION),
        (Backend::KprobeMulti, QUIET_FUNCTION),
        (Backend::Tracepoint, QUIET_TRACEPOINT),
    ];
    let report = |(backend, target)| BackendReport {
        backend,
        result: probe(kernel, backend, target),
    };
    backends.map(report).into()
}

fn probe(kernel: &Kernel, backend: Backend, target: &str) -> Result<Option<String>, String> {
    let first_line = |error: &dyn std::fmt::Display| {
        let message = error.to_string();
        message.lines().next().unwrap_or_default().to_owned()
    };
    let target: Target = target.parse().map_err(|error| first_line(&error))?;
    let resolution = kernel.resolve(&[target]);
    let sites: Vec<Site> = resolution.map_err(|error| first_line(&error))?.sites;
    let idle = crate::callers::load_idle(kernel, &sites).map_err(|error| first_line(&error))?;
    let request = Request {
        kernel,
        programs: &idle.selection,
        backend: Some(backend),
        follow_reload: false,
    };
    let mut silent = Silent;
    let plan = Plan::carry_out(Attacher::new(&request, &idle.object), true, &mut silent);
    let plan = plan.map_err(|error| first_line(&error))?;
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

//! Finds out which backends work, by attaching kflame's real program with each for a moment.

use kflame_kernel::{Kernel, Site, Target};

use super::attach::Attacher;
use crate::options::Backend;

/// In every kernel, and never reached by a machine at work.
const QUIET_FUNCTION: &str = "kernel_restart";
const QUIET_TRACEPOINT: &str = "tp:oom:mark_victim";

/// For each backend, whether it attaches, or else why not.
pub fn probe_backends(kernel: &Kernel) -> Vec<(Backend, Result<(), String>)> {
    let backends = [
        (Backend::Fentry, QUIET_FUNCTION),
        (Backend::Kprobe, QUIET_FUNCTION),
        (Backend::KprobeMulti, QUIET_FUNCTION),
        (Backend::Tracepoint, QUIET_TRACEPOINT),
    ];
    let results = backends.map(|(backend, target)| (backend, probe(kernel, backend, target)));
    results.into()
}

fn probe(kernel: &Kernel, backend: Backend, target: &str) -> Result<(), String> {
    let first_line = |error: &dyn std::fmt::Display| {
        let message = error.to_string();
        message.lines().next().unwrap_or_default().to_owned()
    };
    let target: Target = target.parse().map_err(|error| first_line(&error))?;
    let resolution = kernel.resolve(&[target]);
    let sites: Vec<Site> = resolution.map_err(|error| first_line(&error))?.sites;
    let idle = crate::callers::load_idle(kernel, &sites).map_err(|error| first_line(&error))?;
    let result = Attacher::new(kernel, &idle.object, &idle.selection).attach(backend, &[0]);
    result.map_err(|refusal| refusal.reason.replace("\n    ", " / "))
}

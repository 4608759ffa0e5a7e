//! Other targets to try, when a name is wrong or a run had no hits.

use super::matching;
use crate::{Kernel, Site, Symbols, closest, machinery, names::base_name};

const MOST_SUGGESTIONS: usize = 5;
/// Each site costs a pass over every symbol.
const MOST_SITES: usize = 3;
/// Functions that the kernel generates for each tracepoint, and which so share its name.
const TRACEPOINT_GLUE: [&str; 6] = [
    "__traceiter_",
    "__probestub_",
    "__bpf_trace_",
    "perf_trace_",
    "trace_event_",
    "trace_raw_output_",
];

impl Kernel {
    /// Targets named like these sites, the likeliest first, to suggest after a run with no hits.
    pub fn similar_sites(&self, sites: &[Site]) -> Vec<String> {
        let hooks_functions = self.environment().function_hook_problem().is_none();
        let symbols = hooks_functions.then(|| self.symbols().ok()).flatten();
        let mut ranked = Vec::new();
        for site in sites.iter().filter(|site| !site.by_glob()).take(MOST_SITES) {
            let name = base_name(site.name());
            let rank = |other: &str| strsim::osa_distance(name, base_name(other));
            for tracepoint in near_tracepoints(self, name, MOST_SUGGESTIONS) {
                let other = tracepoint.rsplit(':').next().unwrap_or_default();
                ranked.push((rank(other), tracepoint));
            }
            let near = symbols.map(|s| near_functions(s, name, MOST_SUGGESTIONS + 1));
            let hooked = |other: &&str| {
                let is_function = |site: &&Site| matches!(site, Site::Function(_));
                sites.iter().filter(is_function).any(|s| s.name() == *other)
            };
            let others = near.into_iter().flatten().filter(|other| !hooked(other));
            ranked.extend(others.map(|other| (rank(other), other.to_owned())));
        }
        ranked.sort_by_key(|(distance, _)| *distance);
        let mut similar = Vec::new();
        for (_, target) in ranked {
            if !similar.contains(&target) && sites.iter().all(|s| s.to_string() != target) {
                similar.push(target);
            }
        }
        similar.truncate(MOST_SUGGESTIONS);
        similar
    }
}

pub(super) fn near_functions<'a>(symbols: &'a Symbols, name: &str, limit: usize) -> Vec<&'a str> {
    let worth_suggesting = |near: &&str| {
        let callable = |position| {
            symbols.at(position).name == *near
                && matching::why_no_entry(symbols, position).is_none()
        };
        !TRACEPOINT_GLUE.iter().any(|glue| near.starts_with(glue))
            && machinery::hazard(near).is_none()
            && symbols.family(base_name(near)).any(callable)
    };
    let near = closest(name, symbols.iter().map(|symbol| symbol.name), usize::MAX);
    let near = near.into_iter().filter(worth_suggesting);
    near.take(limit).collect()
}

/// The nearest tracepoints, written as targets.
pub(super) fn near_tracepoints(kernel: &Kernel, name: &str, limit: usize) -> Vec<String> {
    let events = matching::events(kernel).unwrap_or_default();
    closest(name, events.iter().map(|(_, name)| *name), limit)
        .into_iter()
        .filter_map(|near| events.iter().find(|(_, name)| *name == near))
        .map(|&event| matching::describe_event(event, false).to_string())
        .collect()
}

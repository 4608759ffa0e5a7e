//! bpftrace, BCC and trace-cmd print no modules, so their `tpm_transmit` would never meet
//! kflame's `tpm_transmit [tpm]`.

use kflame_profile::{Frame, FrameKind, Profile};
use rustc_hash::FxHashMap;

use super::{bcc, bpftrace, function_graph};

/// If `profile` is from a tracer that named no module, gives each of its kernel functions the
/// module that `lender` has for it. A name that `lender` has in several places stays as it is.
pub fn borrow_modules(profile: &mut Profile, lender: &Profile) {
    let is_kernel = |frame: &&Frame| frame.kind == FrameKind::Kernel;
    let tracers = [bcc::NAME, bpftrace::NAME, function_graph::NAME];
    if !tracers.contains(&&*profile.accounting.backend)
        || (profile.frames().iter().filter(is_kernel)).any(|it| it.module.is_some())
    {
        return;
    }
    let mut modules = FxHashMap::default();
    for frame in lender.frames().iter().filter(is_kernel) {
        let module = modules.entry(&*frame.name).or_insert(frame.module.as_ref());
        *module = module.filter(|&it| Some(it) == frame.module.as_ref());
    }
    let mut labels = FxHashMap::default();
    let mut frames = profile.frames().to_vec();
    for frame in frames.iter_mut().filter(|it| it.kind == FrameKind::Kernel) {
        if let Some(&Some(module)) = modules.get(&*frame.name) {
            let bare = frame.label();
            frame.module = Some(module.clone());
            labels.insert(bare, frame.label());
        }
    }
    if labels.is_empty() {
        return;
    }

    let mut placed = Profile::new(profile.metrics().to_vec());
    let frames: Vec<_> = frames.into_iter().map(|it| placed.intern(it)).collect();
    // Frames map one to one, so the nodes keep their numbers.
    for node in profile.nodes() {
        if let Some((parent, frame)) = profile.parent_and_frame(node) {
            placed.child(parent, frames[frame.index()]);
        }
        for (metric, &value) in profile.values(node).iter().enumerate() {
            placed.add(node, metric, value);
        }
    }
    let old = std::mem::replace(profile, placed);
    (profile.title, profile.duration) = (old.title, old.duration);
    (profile.accounting, profile.call_costs) = (old.accounting, old.call_costs);
    (profile.shown_metric, profile.orientation) = (old.shown_metric, old.orientation);
    (profile.driver, profile.comparison) = (old.driver, old.comparison);
    for cost in &mut profile.call_costs {
        if let Some(label) = labels.get(&cost.function) {
            cost.function.clone_from(label);
        }
    }
}

//! Measures what the kernel's way into the programs and out again adds to a call.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use kflame_kernel::{Kernel, Site};

use crate::attach::{Hooks, Programs, Role};
use crate::bpf::types::calibration;
use crate::bpf::{Loaded, Mapping, now_ns};
use crate::options::{Backend, HookOptions, Silent};

pub(super) const TEMPLATES: [&str; 3] = ["kflame_cal_in", "kflame_cal_out", "kflame_cal_both"];

/// It does next to nothing, and next to nobody calls it.
const FUNCTION: &str = match cfg!(target_arch = "aarch64") {
    true => "__arm64_sys_sched_get_priority_min",
    false => "__x64_sys_sched_get_priority_min",
};
/// The quickest round counts, since an interrupt or a preemption can only add time.
const ROUNDS: usize = 32;
const CALLS_PER_ROUND: u64 = 16;

struct Calibrator(Vec<Site>);

impl Programs for Calibrator {
    fn sites(&self) -> &[Site] {
        &self.0
    }

    fn template(&self, _: usize, role: Role) -> Option<&'static str> {
        match role {
            Role::Fentry | Role::Entry => Some(TEMPLATES[0]),
            Role::Fexit | Role::Return => Some(TEMPLATES[1]),
            Role::Session => Some(TEMPLATES[2]),
            _ => None,
        }
    }
}

/// Has the programs take that time off. `None` if it cannot be measured.
pub(super) fn calibrate(kernel: &Kernel, object: &Loaded, backend: Backend) -> Option<()> {
    let memory = object.mapping(".data.calibration").ok()?;
    let sites = kernel.resolve(&[FUNCTION.parse().ok()?]).ok()?.sites;
    let options = HookOptions {
        backend: Some(backend),
        ..HookOptions::default()
    };
    let unhooked = (0..ROUNDS).map(|_| time_calls()).min()?;
    let hooks = Hooks::attach(kernel, object, &Calibrator(sites), &options, &mut Silent).ok()?;
    let rounds: Vec<_> = (0..ROUNDS).filter_map(|_| hooked_round(&memory)).collect();
    drop(hooks);

    let inner = rounds.iter().map(|it| it.0).min()? / CALLS_PER_ROUND;
    let whole = rounds.iter().map(|it| it.1).min()?.saturating_sub(unhooked) / CALLS_PER_ROUND;
    let outer = whole.saturating_sub(inner);
    memory
        .u64(offset_of!(calibration, inner_ns))
        .store(inner, SeqCst);
    memory
        .u64(offset_of!(calibration, outer_ns))
        .store(outer, SeqCst);
    Some(())
}

/// The time from the one program to the other, and all the time outside the programs.
fn hooked_round(memory: &Mapping) -> Option<(u64, u64)> {
    let elapsed = time_calls();
    let take = |field| memory.u64(field).swap(0, SeqCst);
    let measured = take(offset_of!(calibration, measured_ns));
    let outside = elapsed.saturating_sub(take(offset_of!(calibration, in_programs_ns)));
    (take(offset_of!(calibration, calls)) == CALLS_PER_ROUND).then_some((measured, outside))
}

fn time_calls() -> u64 {
    let started = now_ns();
    for _ in 0..CALLS_PER_ROUND {
        // SAFETY: it takes no pointers.
        unsafe { libc::sched_get_priority_min(libc::SCHED_OTHER) };
    }
    now_ns() - started
}

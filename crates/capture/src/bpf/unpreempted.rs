//! Updates a map during a run.
//!
//! The kernel skips every kprobe on a CPU while a task there is in a system call on a map, even
//! if that task has been preempted. So this one must not be.

use libbpf_rs::{MapCore, MapFlags};

/// Without CAP_SYS_NICE it may be preempted after all, and the calls are then counted as missed.
pub(crate) fn update_unpreempted(
    map: &impl MapCore,
    key: u32,
    value: u32,
) -> libbpf_rs::Result<()> {
    let (mut policy, mut usual) = (0, libc::sched_param { sched_priority: 0 });
    let highest = libc::sched_param { sched_priority: 99 };
    // SAFETY: the thread is this one, and the pointers are to live values.
    let is_raised = unsafe {
        libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut usual) == 0
            && libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &highest) == 0
    };
    let result = map.update(&key.to_ne_bytes(), &value.to_ne_bytes(), MapFlags::ANY);
    if is_raised {
        // SAFETY: as above.
        unsafe { libc::pthread_setschedparam(libc::pthread_self(), policy, &usual) };
    }
    result
}

//! The functions at which a stack does not go on by an ordinary call.

/// Where interrupts and exceptions enter the kernel, on x86-64 and arm64.
const INTERRUPTS: [&str; 7] = [
    "asm_sysvec_",
    "asm_exc_",
    "asm_common_interrupt",
    "asm_spurious_interrupt",
    "asm_fred_entrypoint_",
    "el1h_64_",
    "el1t_64_",
];

/// The same in x86 kernels before 5.8, and arm64's before 5.14.
const OLD_INTERRUPTS: [&str; 7] = [
    "ret_from_intr",
    "common_interrupt",
    "apic_timer_interrupt",
    "page_fault",
    "async_page_fault",
    "el1_irq",
    "el1_sync",
];

/// Their addresses are put on stacks as if they had made a call.
const PLANTED: [&str; 11] = [
    "__restore",
    "__restore_rt",
    "__start_context",
    "__kernel_sigreturn",
    "__kernel_rt_sigreturn",
    "ret_from_fork",
    "ret_from_fork_asm",
    "return_to_handler",
    "arch_rethook_trampoline",
    "kretprobe_trampoline",
    "__kretprobe_trampoline",
];

/// Whether a frame that stands at the first byte of `function` is really in it. Otherwise the
/// function before it ended with a call that never returns.
pub fn resumes_at_start(function: &str, callee: &str) -> bool {
    PLANTED.contains(&function) || is_interrupt(callee)
}

fn is_interrupt(name: &str) -> bool {
    INTERRUPTS.iter().any(|it| name.starts_with(it)) || OLD_INTERRUPTS.contains(&name)
}

/// Whether a kernel stack can begin with this function.
pub(super) fn begins_stacks(name: &str) -> bool {
    let starts = ["entry_SYS", "el0t_", "el0_", "ret_from_fork"];
    let idle = ["startup_64", "_switched"];
    is_interrupt(name)
        || starts.iter().any(|it| name.starts_with(it))
        || idle.iter().any(|it| name.contains(it))
}

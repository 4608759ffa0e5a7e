//! Functions and tracepoints that can deadlock, recurse or crash the kernel when they are hooked.
//!
//! These include all of the verifier's `btf_id_deny`, which guards only fentry and not kprobes.

use crate::{glob, names::base_name};

const FAMILIES: [(&str, &[&str]); 5] = [
    (
        "a hook on spin-lock code can deadlock on the locks that the hook itself takes",
        &[
            "_raw_spin_*",
            "_raw_read_*",
            "_raw_write_*",
            "__raw_spin_*",
            "__raw_read_*",
            "__raw_write_*",
            "do_raw_spin_*",
            "queued_spin_lock_slowpath",
            "queued_read_lock_slowpath",
            "queued_write_lock_slowpath",
            "native_queued_spin_*",
            "resilient_queued_spin_lock_slowpath",
            "__pv_queued_spin_*",
            "pv_wait*",
            "kvm_wait",
            "kvm_kick_cpu",
            "__raw_callee_save___pv_queued_spin_*",
        ],
    ),
    (
        "every hook enters an RCU read-side section, so this one would recurse",
        &[
            "__rcu_read_lock",
            "__rcu_read_unlock",
            "rcu_read_unlock_strict",
            "rcu_read_unlock_special",
            "rcu_read_lock*_held",
            "rcu_is_watching",
        ],
    ),
    (
        "every hook turns preemption or migration off and on, so this one would recurse",
        &[
            "preempt_count_add",
            "preempt_count_sub",
            "trace_preempt_on",
            "trace_preempt_off",
            "migrate_disable",
            "migrate_enable",
            "___migrate_enable",
        ],
    ),
    (
        "it runs where RCU is not watching the CPU (idle), so a hook could use freed memory",
        &[
            "arch_cpu_idle",
            "cpu_do_idle",
            "cpu_idle_poll",
            "cpuidle_enter_state",
            "default_idle",
            "default_idle_call",
            "mwait_idle",
            "poll_idle",
            "intel_idle",
            "intel_idle_ibrs",
            "intel_idle_irq",
            "intel_idle_s2idle",
            "intel_idle_xstate",
            "acpi_idle_do_entry",
            "acpi_idle_enter*",
            "acpi_safe_halt",
            "native_safe_halt",
            "pv_native_safe_halt",
            "ct_idle_e*",
            "ct_irq_e*",
            "ct_kernel_e*",
            "ct_nmi_e*",
            "rcu_idle_e*",
            "cpu_suspend",
            "__cpu_suspend_*",
            "psci_cpu_suspend_enter",
            "psci_enter_*idle_state",
            "__psci_enter_domain_idle_state",
        ],
    ),
    (
        "it is part of the machinery that runs every hook, so this one would recurse",
        &[
            "__bpf_prog_enter*",
            "__bpf_prog_exit*",
            "__bpf_tramp_enter",
            "__bpf_tramp_exit",
            "trace_call_bpf",
            "__fentry__",
            "ftrace_caller*",
            "ftrace_regs_caller*",
            "ftrace_ops_assist_func",
            "ftrace_ops_list_func",
            "arch_ftrace_ops_list_func",
            "call_direct_funcs",
            "return_to_handler",
            "kprobe_dispatcher",
            "kprobe_ftrace_handler",
            "kprobe_int3_handler",
            "kprobe_perf_func",
            "kprobe_multi_link_*handler",
            "kprobe_multi_link_prog_run",
            "kretprobe_dispatcher",
            "kretprobe_perf_func",
            "fprobe_*handler",
            "fprobe_*_entry",
            "fprobe_return",
            "ftrace_graph_func",
            "function_graph_enter*",
            "ftrace_return_to_handler",
            "is_endbr",
            "asm_fred_entrypoint_*",
            "arch_rethook_*",
            "rethook_trampoline_handler",
            "do_debug_exception",
            "brk_handler",
            "call_break_hook",
            "cortex_a76_erratum_1463225_*",
            "kprobe_breakpoint_*handler",
            "kretprobe_breakpoint_handler",
            "trampoline_probe_handler",
            "__kretprobe_trampoline*",
        ],
    ),
];

/// Why this function, or the one that it is a clone of, must not be hooked.
pub(crate) fn reason(name: &str) -> Option<&'static str> {
    let name = base_name(name);
    // Comparing one byte first keeps a glob over the whole kernel quick.
    let first = name.as_bytes().first();
    let fits = |pattern: &&str| pattern.as_bytes().first() == first && glob::matches(pattern, name);
    let family = FAMILIES.iter().find(|(_, family)| family.iter().any(fits));
    family.map(|(reason, _)| *reason)
}

/// Why this tracepoint must not be hooked.
pub(crate) fn tracepoint_reason(name: &str) -> Option<&'static str> {
    const UNDER_ANY_LOCK: [&str; 5] = [
        "contention_end",
        "lock_acquire",
        "lock_acquired",
        "lock_contended",
        "lock_release",
    ];
    let reason =
        "it fires while any spin lock is held, so it is unsafe: a hook can deadlock on its own";
    UNDER_ANY_LOCK.contains(&name).then_some(reason)
}

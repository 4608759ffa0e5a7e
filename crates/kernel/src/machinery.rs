//! The one list of the kernel's code that tracing itself runs or depends on: how its frames are
//! treated on a stack, and what can deadlock, recurse or crash the kernel when it is hooked.
//!
//! It includes all of the verifier's `btf_id_deny`, which guards only fentry and not kprobes.

use crate::{glob, names::base_name};

/// What a frame says about the frames around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The assembly code that an interrupt enters by.
    Interrupt,
    /// The same for an exception, which the code beneath has caused.
    Exception,
    /// What a task calls to give way, on turning preemption back on.
    Preemption,
    /// What a hook runs around its handler. All that it has called is machinery too.
    Guard,
    /// What lies above a probe's program or beneath it, but has other uses too.
    Glue,
}

struct Family {
    /// Globs. A role also goes to each longer name that starts so.
    names: &'static [&'static str],
    role: Option<Role>,
    /// Why they must not be hooked.
    hazard: Option<&'static str>,
}

const ARM64: bool = cfg!(target_arch = "aarch64");
const RUNS_HOOKS: &str =
    "it is part of the machinery that runs every hook, so this one would recurse";

const FAMILIES: &[Family] = &[
    Family {
        names: &[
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
        role: None,
        hazard: Some(
            "a hook on spin-lock code can deadlock on the locks that the hook itself takes",
        ),
    },
    Family {
        names: &[
            "__rcu_read_lock",
            "__rcu_read_unlock",
            "rcu_read_unlock_strict",
            "rcu_read_unlock_special",
            "rcu_read_lock*_held",
            "rcu_is_watching",
        ],
        role: None,
        hazard: Some("every hook enters an RCU read-side section, so this one would recurse"),
    },
    Family {
        names: &[
            "preempt_count_add",
            "preempt_count_sub",
            "trace_preempt_on",
            "trace_preempt_off",
            "migrate_disable",
            "migrate_enable",
            "___migrate_enable",
        ],
        role: None,
        hazard: Some(
            "every hook turns preemption or migration off and on, so this one would recurse",
        ),
    },
    Family {
        names: &[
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
        role: None,
        hazard: Some(
            "it runs where RCU is not watching the CPU (idle), so a hook could use freed memory",
        ),
    },
    Family {
        names: &[
            "ftrace_call*",
            "ftrace_regs_call*",
            "ftrace_ops_assist_func",
            "arch_ftrace_ops_list_func",
            "ftrace_graph_func",
            "ftrace_graph_call*",
            "return_to_handler",
            "ftrace_return_to_handler",
            "kprobe_ftrace_handler",
            "fprobe_handler",
            "fprobe_ftrace_entry",
            "arch_rethook_trampoline*",
            "trampoline_probe_handler",
            "__kretprobe_trampoline*",
            "__bpf_prog_enter*",
            "__bpf_prog_exit*",
            "__bpf_tramp_enter",
            "__bpf_tramp_exit",
            "trace_call_bpf",
            "ftrace_common*",
        ],
        role: Some(Role::Guard),
        hazard: Some(RUNS_HOOKS),
    },
    Family {
        names: &[
            "__fentry__",
            "ftrace_ops_list_func",
            "call_direct_funcs",
            "kprobe_dispatcher",
            "kprobe_int3_handler",
            "kprobe_perf_func",
            "kprobe_multi_link_*handler",
            "kprobe_multi_link_prog_run",
            "kretprobe_dispatcher",
            "kretprobe_perf_func",
            "fprobe_*handler",
            "fprobe_*_entry",
            "fprobe_return",
            "function_graph_enter*",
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
        ],
        role: None,
        hazard: Some(RUNS_HOOKS),
    },
    Family {
        names: &[
            "bpf_trace_run*",
            "__bpf_trace_*",
            "__traceiter_*",
            "__probestub_*",
        ],
        role: Some(Role::Guard),
        hazard: None,
    },
    Family {
        names: &[
            "perf_trace_*",
            "do_perf_trace_*",
            "perf_syscall_e*",
            "perf_call_bpf_e*",
            "__bpf_prog_run*",
            "___bpf_prog_run*",
            "bpf_get_stack*",
            "__bpf_get_stack*",
            "bpf_get_task_stack*",
            "get_callchain_entry*",
            "stack_trace_save*",
        ],
        role: Some(Role::Glue),
        hazard: None,
    },
    Family {
        names: &["preempt_schedule*", "dynamic_preempt_*"],
        role: Some(Role::Preemption),
        hazard: None,
    },
    // No frame follows arm64's entries from user mode. `+` ends a name, as it does in a frame's text.
    Family {
        names: match ARM64 {
            true => &["el1h_64_irq+"],
            false => &[
                "asm_sysvec_*",
                "asm_common_interrupt",
                "asm_fred_entrypoint_*",
            ],
        },
        role: Some(Role::Interrupt),
        hazard: None,
    },
    Family {
        names: match ARM64 {
            true => &["el1h_64_sync+", "el1h_64_fiq+", "el1h_64_error+"],
            false => &["asm_*"],
        },
        role: Some(Role::Exception),
        hazard: None,
    },
];

/// How the texts of frames start that have a role. The first that fits counts.
pub fn roles() -> impl Iterator<Item = (&'static str, Role)> {
    FAMILIES.iter().flat_map(|family| {
        let starts = family.names.iter().map(|it| it.trim_end_matches('*'));
        starts.zip(family.role.into_iter().cycle())
    })
}

pub fn role_of(name: &str) -> Option<Role> {
    let fits = |start: &str| name.starts_with(start) || start.strip_suffix('+') == Some(name);
    roles().find_map(|(start, role)| fits(start).then_some(role))
}

/// Whether the frames outside this one are a bystander's, on whose stack an interrupt or a softirq
/// happens to run.
pub fn starts_interrupt(name: &str) -> bool {
    role_of(name) == Some(Role::Interrupt)
        || matches!(base_name(name), "do_softirq" | "__local_bh_enable_ip")
}

/// Why this function, or the one that it is a clone of, must not be hooked.
pub(crate) fn hazard(name: &str) -> Option<&'static str> {
    let name = base_name(name);
    // Comparing one byte first keeps a glob over the whole kernel quick.
    let first = name.as_bytes().first();
    let fits = |pattern: &&str| pattern.as_bytes().first() == first && glob::matches(pattern, name);
    let mut families = FAMILIES.iter();
    families.find_map(|it| it.hazard.filter(|_| it.names.iter().any(fits)))
}

/// Why this tracepoint must not be hooked.
pub(crate) fn tracepoint_hazard(name: &str) -> Option<&'static str> {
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

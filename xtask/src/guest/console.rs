//! Reading the guest kernel's console for signs of trouble.

const STARTS: [&str; 7] = [
    "WARNING:",
    "BUG:",
    "kernel BUG at",
    "Oops",
    "Kernel panic",
    "UBSAN:",
    "------------[ cut here ]",
];
const ANYWHERE: [&str; 7] = [
    "general protection fault",
    "soft lockup",
    "hard LOCKUP",
    "detected stall",
    "detected expedited stall",
    "blocked for more than",
    "] PREEMPT SMP",
];

/// The kernel's ORC tables are wrong for one instruction there, and its unwinder says so once to
/// whoever has taken a stack in an interrupt.
const KNOWN_FLAW: &str = "stack going in the wrong direction? at return_to_handler+";

/// The first line that reports an oops, a warning, a stall or a panic.
pub fn trouble(console: &str) -> Option<&str> {
    let messages = console.lines().map(message);
    messages
        .filter(|it| !it.contains(KNOWN_FLAW))
        .find(|message| {
            STARTS.iter().any(|sign| message.starts_with(sign))
                || ANYWHERE.iter().any(|sign| message.contains(sign))
        })
}

/// Drops the time and the caller, which the kernel puts in brackets before a message.
fn message(mut line: &str) -> &str {
    while let Some((_, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
        line = rest;
    }
    line.trim()
}

#[cfg(test)]
mod tests {
    use super::trouble;

    #[test]
    fn reports_are_found() {
        for report in [
            "WARNING: CPU: 1 PID: 7 at kernel/bpf/trampoline.c:12 f+0x1/0x2",
            "BUG: kernel NULL pointer dereference, address: 0000000000000000",
            "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [sh:1]",
            "rcu: INFO: rcu_preempt self-detected stall on CPU",
            "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
            "int3: 0000 [#1] PREEMPT SMP NOPTI",
            "Kernel panic - not syncing: sysrq triggered crash",
        ] {
            for prefix in ["", "[    3.141592] ", "[    3.141592][    T1] "] {
                let console = format!("[    1.000000] fine\r\n{prefix}{report}\r\n");
                assert_eq!(trouble(&console), Some(report));
            }
        }
    }

    #[test]
    fn notices_are_not_trouble() {
        let console = "[    0.1] Spectre V2 : WARNING: Unprivileged eBPF is enabled\r\n\
                       [    4.0] kflame_test: loading out-of-tree module taints kernel.\r\n";
        assert_eq!(trouble(console), None);
    }
}

//! Whether the kernel can preempt a BPF program, and with it how exact each hook is.

use std::fs;

use crate::Kernel;

/// From this version on, tracepoints no longer turn preemption off around their probes, and x86
/// functions jump to trampolines that hook their returns. 6.18 does neither.
const AFTER_6_18: (u32, u32) = (6, 19);

impl Kernel {
    /// With PREEMPT_DYNAMIC it always can, since the mode may change at any time.
    pub fn can_preempt(&self) -> bool {
        self.preemption().is_some()
    }

    /// Whether it does so in its present mode. If that cannot be told, it may.
    pub fn preempts_now(&self) -> bool {
        match self.preemption().as_deref() {
            Some("PREEMPT_DYNAMIC") => {
                !matches!(self.dynamic_mode().as_deref(), Some("none" | "voluntary"))
            }
            other => other.is_some(),
        }
    }

    pub fn is_realtime(&self) -> bool {
        self.preemption().as_deref() == Some("PREEMPT_RT")
    }

    pub fn can_preempt_tracepoints(&self) -> bool {
        self.version() >= AFTER_6_18 && self.can_preempt()
    }

    /// Whether a program can turn preemption off, as from 6.10 on.
    pub fn can_hold_off_preemption(&self) -> bool {
        self.btf()
            .is_ok_and(|btf| btf.function("bpf_preempt_disable").is_some())
    }

    /// If so, fexit leaves no second copy of its function on the stack.
    pub fn jumps_to_trampolines(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.version() >= AFTER_6_18
    }

    /// The word in `uname -v`, such as `PREEMPT_RT`. If that cannot be read, the worst is assumed.
    fn preemption(&self) -> Option<String> {
        let version = fs::read_to_string(self.root().join("proc/sys/kernel/version"));
        let version = version.unwrap_or_else(|_| "PREEMPT".into());
        let mut words = version.split_whitespace();
        words
            .find(|word| word.starts_with("PREEMPT"))
            .map(Into::into)
    }

    fn dynamic_mode(&self) -> Option<String> {
        let text = |path| fs::read_to_string(self.root().join(path)).unwrap_or_default();
        // As in `none (voluntary) full`. Only root can read it.
        let (live, boot) = (text("sys/kernel/debug/sched/preempt"), text("proc/cmdline"));
        let live = live.split(['(', ')']).nth(1);
        let at_boot = boot
            .split_whitespace()
            .rev()
            .find_map(|it| it.strip_prefix("preempt="));
        let is_built_in = |mode: &&str| {
            self.config(&format!("PREEMPT_{}", mode.to_uppercase()))
                .is_some()
        };
        let built_in = || ["none", "voluntary"].into_iter().find(is_built_in);
        live.or(at_boot).or_else(built_in).map(Into::into)
    }
}

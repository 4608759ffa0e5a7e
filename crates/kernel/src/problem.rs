//! Things about a machine that stand in the way of tracing, each with its cause and its fix.

use std::{fs, io};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}\n  {fix}")]
pub struct Problem {
    pub cause: String,
    pub fix: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    /// For use within another message.
    pub fn in_one_line(&self) -> String {
        format!("{}; {}", self.cause, self.fix)
    }

    /// For a kernel on which neither fentry nor any kind of kprobe attaches.
    pub fn no_function_hooks() -> Self {
        Self::new(
            "this kernel allows no function hooks",
            "tracepoints still work (`kflame list 'tp:*'` shows them); functions need a kernel \
             that has CONFIG_KPROBE_EVENTS or CONFIG_FUNCTION_TRACER, and permits them",
        )
    }

    pub(crate) fn no_btf() -> Self {
        Self::new(
            "this kernel has no BTF type information (/sys/kernel/btf/vmlinux is missing)",
            "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount /sys",
        )
    }

    pub(crate) fn no_tracefs(error: &io::Error) -> Self {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let is_mounted = mounts.contains(" /sys/kernel/tracing tracefs ");
        match error.raw_os_error() {
            Some(libc::ENODEV) => Self::new(
                "this kernel has no tracefs",
                "boot a kernel built with CONFIG_FTRACE=y",
            ),
            Some(libc::EPERM | libc::EACCES) if !is_mounted => Self::new(
                "tracefs is not mounted, and mounting it needs CAP_SYS_ADMIN",
                "run `sudo mount -t tracefs -o gid=$(id -g),mode=750 tracefs /sys/kernel/tracing`; \
                 in a container, mount that folder into it",
            ),
            Some(libc::EPERM | libc::EACCES) => Self::new(
                "this user may not read tracefs without CAP_DAC_READ_SEARCH",
                "use sudo, or run `sudo mount -o remount,gid=$(id -g),mode=750 /sys/kernel/tracing`",
            ),
            _ => Self::new(
                format!("tracefs is not mounted, and mounting it failed: {error}"),
                "run `sudo mount -t tracefs tracefs /sys/kernel/tracing`",
            ),
        }
    }
}

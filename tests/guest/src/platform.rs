//! What differs between the x86-64 and the arm64 guests.

use crate::{kernel, note};

pub const ARM64: bool = cfg!(target_arch = "aarch64");

/// How the outermost frame of a system call begins.
pub const SYSCALL_ENTRY: &str = pick("entry_SYSCALL_64", "el0t_64_sync");

pub const fn pick<T: Copy>(x86: T, arm64: T) -> T {
    if ARM64 { arm64 } else { x86 }
}

/// What a test needs that some guests lack. Every x86-64 guest has all but the last.
#[derive(Clone, Copy)]
pub enum Need {
    Tpm,
    Fentry,
    X86,
    Arm64,
}

/// Says so if the need is not met.
pub fn has(need: Need) -> bool {
    let (is_met, reason) = match need {
        Need::Tpm => (!ARM64, "Debian's arm64 kernels have no driver for the TPM"),
        Need::Fentry => (has_fentry(), "this kernel has no fentry"),
        Need::X86 => (!ARM64, "it is about x86-64"),
        Need::Arm64 => (ARM64, "it is about arm64"),
    };
    if !is_met {
        note(&format!("does not apply: {reason}"));
    }
    is_met
}

fn has_fentry() -> bool {
    !ARM64 || kernel::backends().contains(&"fentry")
}

/// fentry, or where the kernel lacks it, kprobe.
pub fn cheapest_backend() -> &'static str {
    if has_fentry() { "fentry" } else { "kprobe" }
}

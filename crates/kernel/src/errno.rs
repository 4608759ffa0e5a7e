//! The names of error numbers, with those that never leave the kernel, such as `EPROBE_DEFER`.

use syscalls::Errno;

/// The kernel's MAX_ERRNO.
pub const MAX: i64 = 4095;

/// As `-EINVAL` for -22. `None` for a value that is no error, or has no name.
pub fn name_of_result(value: i64) -> Option<String> {
    Some(format!("-{}", name(value.checked_neg()?)?))
}

pub fn name(number: i64) -> Option<&'static str> {
    Errno::new(number.try_into().ok()?).name()
}

pub fn number(wanted: &str) -> Option<i64> {
    match wanted {
        "EWOULDBLOCK" => number("EAGAIN"),
        "EDEADLOCK" => number("EDEADLK"),
        _ => (1..=MAX).find(|&it| name(it) == Some(wanted)),
    }
}

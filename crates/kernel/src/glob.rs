//! Shell-style patterns for names: `*`, `?`, `[a-z]` and `[!a-z]`.

use std::ffi::CString;

pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The crates for globs are made for paths. They give meanings to `/`, `{}` and a leading `!`,
/// which occur in the names of Go's and Rust's functions.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else {
        return false;
    };
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_NOESCAPE) == 0 }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn only_stars_question_marks_and_sets_are_special() {
        assert!(matches("tpm?_[!a-f]*", "tpm2_get_random"));
        assert!(!matches("tpm?_[!a-g]*", "tpm2_get_random"));
        assert!(matches("*::{closure#0}", "kernel::init::{closure#0}"));
        assert!(matches("*Serve", "net/http.(*Server).Serve"));
        assert!(!matches("!read", "write"));
    }

    #[test]
    fn many_stars_do_not_backtrack_for_ever() {
        assert!(!matches(&("*a".repeat(100) + "b"), &"a".repeat(400)));
    }
}

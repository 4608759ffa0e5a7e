//! Shell-style patterns for names: `*`, `?`, `[a-z]` and `[!a-z]`.

pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

pub fn matches(pattern: &str, name: &str) -> bool {
    fast_glob::glob_match(pattern, name)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use proptest::prelude::*;

    use super::matches;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn agrees_with_fnmatch(
            pattern in r"([ab_*?]|\*|\[!?(a|b_|a-c|_b-c)\]){0,6}",
            name in "[abc_]{0,6}",
        ) {
            let (c_pattern, c_name) = (CString::new(&*pattern)?, CString::new(&*name)?);
            // SAFETY: both are C strings.
            let expected = unsafe { libc::fnmatch(c_pattern.as_ptr(), c_name.as_ptr(), 0) } == 0;
            prop_assert_eq!(matches(&pattern, &name), expected);
        }
    }

    #[test]
    fn many_stars_do_not_backtrack_for_ever() {
        assert!(!matches(&("*a".repeat(100) + "b"), &"a".repeat(400)));
    }
}

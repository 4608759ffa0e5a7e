//! Shell-style patterns for names: `*`, `?`, `[a-z]` and `[!a-z]`.

pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// Whether the whole name fits the pattern, in at most `pattern.len() * name.len()` steps.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // Only the latest star ever needs to take more: what follows it, and where it has reached.
    let mut star = None;
    while let [byte, name_rest @ ..] = name {
        if let [b'*', rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            (pattern, star) = (rest, Some((rest, name)));
        } else if let Some(rest) = match_one(pattern, *byte) {
            (pattern, name) = (rest, name_rest);
        } else if let Some((rest, [_, later @ ..])) = star {
            (pattern, name, star) = (rest, later, Some((rest, later)));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of the pattern, if its first element accepts the byte.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'[', rest @ ..] => {
            let end = rest.iter().position(|&b| b == b']')?;
            let accepted = match &rest[..end] {
                [b'!' | b'^', set @ ..] => !in_set(set, byte),
                set => in_set(set, byte),
            };
            accepted.then_some(&rest[end + 1..])
        }
        [first, rest @ ..] if *first == byte || *first == b'?' => Some(rest),
        _ => None,
    }
}

fn in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        set = match set {
            [low, b'-', high, ..] if (*low..=*high).contains(&byte) => return true,
            [_, b'-', _, rest @ ..] => rest,
            [only, ..] if *only == byte => return true,
            [_, rest @ ..] => rest,
            [] => return false,
        };
    }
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

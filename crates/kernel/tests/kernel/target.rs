use kflame_kernel::{ErrorKind, Target};
use proptest::prelude::*;

use crate::assert_says;

#[test]
fn spellings_of_one_target_are_equal() {
    for spelling in ["dm-mod:dm_put#2", "dm_put#2 [dm_mod]", " dm_mod:dm_put#2\n"] {
        assert_eq!(
            spelling.parse::<Target>().unwrap().to_string(),
            "dm_mod:dm_put#2"
        );
    }
    assert_eq!(
        "a-[a-c]:f".parse::<Target>().unwrap().to_string(),
        "a_[a-c]:f"
    );
}

#[test]
fn a_bad_target_is_explained() {
    for (text, cause) in [
        ("", "function name is empty"),
        ("tp:", "tracepoint name is empty"),
        (":f", "module name is empty"),
        ("a:b:c", "too many colons"),
        ("tp:../x:y", "cannot contain `/`"),
        ("f#0", "from 1"),
        ("f*#1", "cannot follow a glob"),
        ("f+0xg", "takes an offset"),
        ("f*+4", "cannot follow a glob"),
        ("a/b.c:0", "a line's number"),
        ("f,g", "an argument of its own"),
        ("f[ab", "has no `]`"),
        ("kprobe:f", "write `f`"),
        ("tracepoint:net:x", "write `tp:net:x`"),
        ("f\x1b", r"`f\u{1b}`"),
        (&"f".repeat(600), "over 512 bytes"),
    ] {
        let error = text.parse::<Target>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Syntax);
        assert_says(&error.to_string(), &[cause]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn a_target_prints_as_it_parses(text in r"(tp|tp:|:|a|-|\*|\[|\]| \[|#|1|é|\x1b|\.){0,6}") {
        match text.parse::<Target>() {
            Ok(target) => prop_assert_eq!(target.to_string().parse::<Target>()?, target),
            Err(error) => prop_assert!(!error.to_string().contains('\x1b')),
        }
    }
}

//! The merged view and the source of one function, and the figures of a comparison.

use kflame_profile::{BoxId, Flame, Normalise, Orientation, SourceLine};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[test]
fn the_merged_view_adds_up_a_function_and_follows_the_run() {
    let mut profile = profile(STACKS);
    let mut user = User::new(&profile, COLOUR);
    user.press("b").sees("select a function first");
    user.press("/transmit\rn\x1b").press("b").misses("irq");
    user.has_selected("transmit")
        .sees("75 hits · 75.0% of all · self 10 (10.0%)");
    let rows = ["▏app", "▏read", "▸transmit", "▏send"].map(|it| user.find(it).1);
    assert_eq!(rows, [0, 1, 2, 3].map(|it| rows[0] + it));
    user.press("k")
        .has_selected("read")
        .sees("66.6% of function");
    add(&mut profile, &[("irq;transmit;retry;transmit;wait", 25)]);
    user.publish(&profile)
        .has_selected("read")
        .sees("50.0% of function");
    user.press("jj").has_selected("send [tpm]");
    user.click_on("retry", 1).has_selected("retry");
    user.press("/wait\rn").has_selected("wait").press("\x1b");
    user.press("b").misses("read").has_selected("wait");
    user.press("\x1b").sees("callees:").has_selected("transmit");
}

#[test]
fn without_text_or_lines_the_source_says_what_to_do() {
    let mut profile = profile(&[("bare", 9)]);
    let hit = |profile: &mut Profile, line, hits| {
        let file = "no/such/file.c".into();
        let source = Some(SourceLine { file, line });
        let frame = profile.intern(Frame {
            source,
            ..Frame::kernel("lined")
        });
        let node = profile.stack(&[frame], false);
        profile.add(node, 0, hits);
    };
    hit(&mut profile, 70, 3);
    hit(&mut profile, 0, 1);
    let mut user = User::new(&profile, COLOUR);
    user.press("ta").sees("--vmlinux");
    user.press("\x1b").press("ja");
    user.sees("--source-tree DIR")
        .sees("75.0%  75.0%     70▸")
        .sees("25.0% on no known line");
    hit(&mut profile, 12, 6);
    user.publish(&profile)
        .sees("30.0%     70▸")
        .sees("hot line 2 of 2");
    user.press("n").sees("60.0%     12▸");
}

#[test]
fn a_scaled_comparison_has_one_scale_and_says_so() {
    let (before, after) = (
        profile(&[("f", 10), ("f;g", 30)]),
        profile(&[("f", 10), ("f;g", 10)]),
    );
    let both = Profile::compare(&before, &after, Normalise::Total).unwrap();
    let mut user = User::new(&both, COLOUR);
    user.press("k");
    for _each_side in 0..2 {
        user.sees("scaled by 0.5")
            .sees("same: scaled 20 -> 20")
            .sees("self scaled 5 -> 10");
        user.press("t")
            .sees("self scaled 15 -> 10")
            .sees("the scaled before")
            .press("tm");
    }
    let both = Profile::compare(&before, &after, Normalise::None).unwrap();
    User::new(&both, COLOUR)
        .press("km")
        .sees("-50%: 40 -> 20")
        .misses("scaled");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn both_halves_agree_with_the_table(stacks in vec(("[abc](;[abc]){0,6}", 1..9_u64), 1..9)) {
        let profile = profile(&Vec::from_iter(stacks.iter().map(|it| (&*it.0, it.1))));
        for function in profile.functions(0) {
            let half = |it| Flame::of_function(&profile, 0, it, function.frame);
            let (callers, callees) = (half(Orientation::Callers), half(Orientation::Callees));
            prop_assert_eq!(callers.total(BoxId::ROOT), function.total);
            prop_assert_eq!(callees.total(BoxId::ROOT), function.total);
            prop_assert_eq!(callees.own(BoxId::ROOT), function.own);
        }
    }
}

use kflame_profile::{Normalise, Orientation, SourceLine};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::terminal::input::Input;

/// All but `q`, and `s`, which would write files.
const KEYS: &str = "h j k l j k \r \r \x1b \x7f g G \x1b[5~ \x1b[6~ /a\r /.*\r / n N a a b b t f m p r R ? w 語 \
                    \x1b[<64;1;1M \x1b[<65;1;1M \x1b[<2;1;1M";
const NAMES: &[&str] = &[
    "a",
    "app",
    "send",
    "",
    "語語語",
    "\x1b[2J\r",
    "\u{301}e",
    "👩‍💻",
    "ｶﾞ",
    "\u{200b}",
];

#[derive(Clone, Debug)]
enum Step {
    Press(&'static str),
    Click(u16, u16),
    Resize(u16, u16),
    Grow(Vec<&'static str>, u64),
    Warn(&'static str),
}

fn step() -> impl Strategy<Value = Step> {
    let stack = prop::collection::vec(select(NAMES), 1..12);
    let count = prop_oneof![20 => 1..1000_u64, 1 => Just(u64::MAX)];
    prop_oneof![
        10 => select(KEYS.split(' ').collect::<Vec<_>>()).prop_map(Step::Press),
        2 => (0..50_u16, 0..20_u16).prop_map(|(x, y)| Step::Click(x, y)),
        1 => (0..50_u16, 0..20_u16).prop_map(|(x, y)| Step::Resize(x, y)),
        1 => (0..6_u16, 0..8_u16).prop_map(|(x, y)| Step::Resize(x, y)),
        4 => (stack, count).prop_map(|(stack, count)| Step::Grow(stack, count)),
        1 => select(NAMES).prop_map(Step::Warn),
    ]
}

/// Boxes do not overlap, lie within their parents, and are within a column of their share.
fn check_layout(view: &View) {
    let (flame, layout) = (&view.graph.flame, view.graph.rows());
    let (total, width) = (
        flame.total(view.graph.zoom),
        layout.rows[0].boxes[0].columns.end,
    );
    for pair in layout.rows[layout.zoom_depth..]
        .windows(2)
        .filter(|_| total < u64::MAX)
    {
        let mut edge = 0;
        for placed in &pair[1].boxes {
            let mut parents = pair[0].boxes.iter();
            let parent = parents
                .find(|it| Some(it.id) == flame.parent(placed.id))
                .unwrap();
            assert!(placed.columns.start >= edge.max(parent.columns.start));
            edge = placed.columns.end;
            assert!(edge <= parent.columns.end);
            let exact = flame.total(placed.id) as f64 / total as f64 * f64::from(width);
            assert!((placed.columns.len() as f64 - exact).abs() <= 1.0);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn any_use_leaves_a_sound_picture(
        steps in prop::collection::vec(step(), 0..80),
        theme in select(&[COLOUR, BARE][..]),
        orientation in select(&[Orientation::Callers, Orientation::Callees][..]),
        is_comparison: bool,
    ) {
        let mut profile = profile(STACKS);
        // The first file has text, though not all of these lines.
        for (frame, line) in profile.frames().to_vec().into_iter().zip(1..) {
            for (file, line) in [("src/lib.rs", 3 * line), ("\x1b語.c", u32::MAX)] {
                let source = Some(SourceLine { file: file.into(), line });
                let frame = profile.intern(Frame { source, ..frame.clone() });
                let node = profile.stack(&[frame], false);
                profile.add(node, 0, 2);
            }
        }
        if is_comparison {
            profile = Profile::compare(&super::profile(&STACKS[1..]), &profile, Normalise::Total).unwrap();
        }
        profile.orientation = orientation;
        let mut user = User::new(&profile, theme);
        for step in steps {
            let place = (user.view.graph.zoom, user.view.graph.selected);
            match &step {
                Step::Press(keys) => _ = user.press(keys),
                Step::Click(x, y) => _ = user.press(&format!("\x1b[<0;{x};{y}M")),
                Step::Resize(width, height) => _ = user.resize(*width, *height),
                Step::Warn(text) => user.view.warn(&text.repeat(40)),
                Step::Grow(stack, count) => {
                    add(&mut profile, &[(&stack.join(";"), *count)]);
                    profile.accounting.lost += 1;
                    user.publish(&profile);
                }
            }
            if !matches!(step, Step::Press(_) | Step::Click(..)) {
                prop_assert_eq!(place, (user.view.graph.zoom, user.view.graph.selected));
            }
            check_layout(&user.view);
            let screen = user.lines().concat();
            prop_assert!(!screen.contains(char::is_control) && (theme.unicode || screen.is_ascii()));
        }
    }

    #[test]
    fn ctrl_c_gets_through_any_noise(noise in prop::collection::vec(
        prop_oneof![any::<u8>(), select(&b"\x1b\x1b[[<M;0"[..])], 0..40,
    )) {
        let mut decoder = Decoder::default();
        decoder.feed(&noise);
        prop_assert_eq!(decoder.feed(b"\x03").pop(), Some(Input::Control('c')));
    }
}

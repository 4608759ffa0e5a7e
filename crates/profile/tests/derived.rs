//! Merges, comparisons, function tables and pictures, against plain sums over lists of stacks.

use std::collections::BTreeMap;
use std::time::Duration;

use kflame_profile::{
    BoxId, CUT_MARK, CannotCompare, Flame, Frame, FrameKind, Metric, NO_STACK, Normalise,
    Orientation, Profile, SourceLine, Unit,
};
use proptest::prelude::*;

/// Frames outermost first, whether it is cut, and its value.
type Stack = (Vec<String>, bool, u64);

fn stacks() -> impl Strategy<Value = Vec<Stack>> {
    let frames = prop::collection::vec("[a-d]", 0..6);
    prop::collection::vec((frames, any::<bool>(), 1..100_u64), 0..30)
}

fn add_frames(profile: &mut Profile, frames: &[Frame], cut: bool, value: u64) {
    let ids: Vec<_> = frames.iter().map(|it| profile.intern(it.clone())).collect();
    let node = profile.stack(&ids, cut);
    profile.add(node, 0, value);
}

fn add(profile: &mut Profile, stacks: &[Stack]) {
    for (names, cut, value) in stacks {
        let frames: Vec<_> = names.iter().map(Frame::kernel).collect();
        add_frames(profile, &frames, *cut, *value);
    }
}

fn profile_of(metric: Metric, stacks: &[Stack]) -> Profile {
    let mut profile = Profile::new(vec![metric]);
    add(&mut profile, stacks);
    profile
}

fn hits(stacks: &[Stack]) -> Profile {
    profile_of(Metric::count("hits"), stacks)
}

fn stack(text: &str, value: u64) -> Stack {
    (text.split(';').map(Into::into).collect(), false, value)
}

/// One stack of one frame for each name, address and value.
fn namesakes(functions: &[(&str, u64, u64)]) -> Profile {
    let mut profile = hits(&[]);
    for &(name, namesake, value) in functions {
        let frame = Frame {
            namesake,
            ..Frame::kernel(name)
        };
        add_frames(&mut profile, &[frame], false, value);
    }
    profile
}

#[test]
fn a_merge_joins_frames_by_name_whatever_their_addresses() {
    let mut merged = namesakes(&[("f", 10, 1), ("g", 20, 1), ("g", 30, 1)]);
    merged.merge(&namesakes(&[("f", 11, 1), ("g", 21, 1), ("g", 31, 1)]));
    let expected = hits(&[stack("f", 2), stack("g#1", 2), stack("g#2", 2)]);
    assert_eq!(drawn(&merged, 0), drawn(&expected, 0));
    assert_eq!(merged.stack_count(), 3);
}

/// Each box's path from the root, and its total.
fn boxes(flame: &Flame) -> BTreeMap<Vec<String>, u64> {
    let path = |id| {
        let lineage = std::iter::successors(Some(id), |&id| flame.parent(id));
        let mut path: Vec<_> = lineage.map(|id| flame.label(id).to_owned()).collect();
        path.pop();
        path.reverse();
        path
    };
    let blocks = flame.layout(BoxId::ROOT, 0).into_iter().skip(1);
    blocks.map(|it| (path(it.id), flame.total(it.id))).collect()
}

fn expected_boxes(stacks: &[Stack], orientation: Orientation) -> BTreeMap<Vec<String>, u64> {
    let mut totals = BTreeMap::new();
    for (names, cut, value) in stacks {
        let mut path: Vec<_> = cut
            .then(|| CUT_MARK.into())
            .into_iter()
            .chain(names.clone())
            .collect();
        if path.is_empty() {
            path.push(NO_STACK.into());
        }
        if orientation == Orientation::Callers {
            path.reverse();
        }
        for end in 1..=path.len() {
            *totals.entry(path[..end].to_vec()).or_default() += value;
        }
    }
    totals
}

fn drawn(profile: &Profile, metric_index: usize) -> BTreeMap<Vec<String>, u64> {
    boxes(&Flame::new(profile, metric_index, Orientation::Callees))
}

fn sum(stacks: &[Stack], wanted: impl Fn(&[String]) -> bool) -> u64 {
    stacks
        .iter()
        .filter(|it| wanted(&it.0))
        .map(|it| it.2)
        .sum()
}

proptest! {
    #[test]
    fn a_picture_follows_a_growing_profile(first in stacks(), second in stacks()) {
        let all = [&first[..], &second].concat();
        for orientation in [Orientation::Callers, Orientation::Callees] {
            let mut profile = hits(&first);
            let mut flame = Flame::new(&profile, 0, orientation);
            let blocks = flame.layout(BoxId::ROOT, 0);
            let labels: Vec<_> = blocks.iter().map(|it| flame.label(it.id).to_owned()).collect();
            add(&mut profile, &second);
            flame.update(&profile, 0);
            prop_assert_eq!(boxes(&flame), expected_boxes(&all, orientation));
            prop_assert!(blocks.iter().map(|it| flame.label(it.id)).eq(&labels));
            let through_a = sum(&all, |names| names.contains(&"a".into()));
            let matches = flame.outermost_matches(|label| label == "a").into_iter();
            prop_assert_eq!(matches.map(|it| flame.total(it)).sum::<u64>(), through_a);
        }
    }

    #[test]
    fn boxes_lie_within_their_parents_and_apart(stacks in stacks(), narrowest in 0..80_u64) {
        let flame = Flame::new(&hits(&stacks), 0, Orientation::Callees);
        let mut last_by_depth: Vec<std::ops::Range<u64>> = Vec::new();
        for block in flame.layout(BoxId::ROOT, narrowest) {
            let span = block.start..block.start + flame.total(block.id);
            if let Some(parent) = block.depth.checked_sub(1).map(|it| &last_by_depth[it]) {
                prop_assert!(parent.start <= span.start && span.end <= parent.end);
                prop_assert!(span.end - span.start >= narrowest);
            }
            prop_assert!(last_by_depth.get(block.depth).is_none_or(|it| it.end <= span.start));
            last_by_depth.truncate(block.depth);
            last_by_depth.push(span);
        }
    }

    #[test]
    fn a_merge_is_a_sum_and_since_undoes_it(first in stacks(), second in stacks()) {
        let mut merged = hits(&first);
        merged.merge(&hits(&second));
        prop_assert_eq!(drawn(&merged, 0), drawn(&hits(&[&first[..], &second].concat()), 0));
        let rest = merged.since(&hits(&first));
        prop_assert_eq!(drawn(&rest, 0), drawn(&hits(&second), 0));
        prop_assert_eq!(rest.stack_count(), hits(&second).stack_count());
    }

    #[test]
    fn recursion_counts_once_in_a_function(stacks in stacks()) {
        let functions = hits(&stacks).functions(0);
        for name in ["a", "b", "c", "d"].map(String::from) {
            let found = functions.iter().find(|it| it.label == name);
            let own = sum(&stacks, |names| names.last() == Some(&name));
            let total = sum(&stacks, |names| names.contains(&name));
            prop_assert_eq!(found.map_or((0, 0), |it| (it.own, it.total)), (own, total));
        }
    }

    #[test]
    fn a_comparison_keeps_both_sides(before in stacks(), after in stacks()) {
        let both = Profile::compare(&hits(&before), &hits(&after), Normalise::Total).unwrap();
        let pair = both.pair(0).unwrap();
        prop_assert_eq!(drawn(&both, pair.before), drawn(&hits(&before), 0));
        prop_assert_eq!(drawn(&both, pair.after), drawn(&hits(&after), 0));
        if !before.is_empty() && !after.is_empty() {
            for side in [pair.before, pair.after] {
                let change = Flame::new(&both, side, Orientation::Callers).change(BoxId::ROOT);
                prop_assert_eq!(change.unwrap().to_string(), "same");
            }
        }
    }
}

#[test]
fn labels_stay_at_the_root_and_lines_share_a_box() {
    let mut profile = hits(&[]);
    for line in [10, 20] {
        let label = Frame {
            kind: FrameKind::Label,
            ..Frame::kernel("comm=sh")
        };
        let source = Some(SourceLine {
            file: "f.c".into(),
            line,
        });
        let frames = [
            label,
            Frame {
                source,
                ..Frame::kernel("f")
            },
            Frame::kernel("g"),
        ];
        add_frames(&mut profile, &frames, true, 1);
    }
    for (orientation, path) in [
        (Orientation::Callees, ["comm=sh", CUT_MARK, "f", "g"]),
        (Orientation::Callers, ["comm=sh", "g", "f", CUT_MARK]),
    ] {
        let boxes = boxes(&Flame::new(&profile, 0, orientation));
        assert_eq!((boxes.len(), boxes[&path.map(String::from)[..]]), (4, 2));
    }
}

#[test]
fn only_like_metrics_are_summed() {
    let mut merged = hits(&[stack("a", 2)]);
    merged.merge(&profile_of(
        Metric::new("hits", Unit::Millionths),
        &[stack("a", 500_000)],
    ));
    merged.merge(&hits(&[stack("a", 1)]));
    merged.merge(&profile_of(
        Metric::new("hits", Unit::Nanoseconds),
        &[stack("b", 7)],
    ));
    let units: Vec<_> = merged.metrics().iter().map(|it| it.unit).collect();
    assert_eq!(units, [Unit::Millionths, Unit::Nanoseconds]);
    assert_eq!([merged.total(0), merged.total(1)], [3_500_000, 7]);
}

#[test]
fn namesakes_of_two_machines_meet_by_their_order() {
    let mut merged = hits(&[]);
    merged.merge(&namesakes(&[("show", 100, 1), ("show", 200, 10)]));
    merged.merge(&namesakes(&[("show", 700, 1), ("show", 900, 10)]));
    assert_eq!(
        drawn(&merged, 0),
        drawn(&hits(&[stack("show#1", 2), stack("show#2", 20)]), 0)
    );
}

#[test]
fn the_earlier_run_is_scaled_as_asked() {
    let run = |seconds, counted, stacks: &[Stack]| {
        let mut profile = hits(stacks);
        (profile.duration, profile.accounting.counted) = (Duration::from_secs(seconds), counted);
        profile
    };
    let before = run(1, 10, &[stack("m;a", 30), stack("m;gone", 10)]);
    let after = run(2, 30, &[stack("m;a", 120), stack("m;new", 40)]);
    let changes = |normalise| {
        let both = Profile::compare(&before, &after, normalise).unwrap();
        let changes = both.changes(both.pair(0).unwrap()).into_iter();
        changes
            .map(|it| format!("{} {}", it.label, it.total))
            .collect::<Vec<_>>()
            .join(", ")
    };
    for (normalise, expected) in [
        (Normalise::Total, "gone gone, new new, a same, m same"),
        (Normalise::Time, "a +100%, new new, gone gone, m +100%"),
        (Normalise::Calls, "new new, a +33%, gone gone, m +33%"),
        (Normalise::None, "a +300%, new new, gone gone, m +300%"),
    ] {
        assert_eq!(changes(normalise), expected);
    }
    let refused = Profile::compare(&hits(&[]), &after, Normalise::Time);
    assert_eq!(refused.err(), Some(CannotCompare::NoBasis { before: true }));
}

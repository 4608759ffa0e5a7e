use std::collections::{BTreeMap, BTreeSet};

use kflame_profile::{Frame, Metric, Profile};
use proptest::prelude::*;

fn profile() -> Profile {
    Profile::new(vec![Metric::count("hits"), Metric::count("faults")])
}

fn namesake(key: u64, module: Option<&str>, offset: Option<u64>) -> Frame {
    Frame {
        namesake: key,
        module: module.map(Into::into),
        offset,
        ..Frame::kernel("show")
    }
}

fn labels_of(frames: &[Frame]) -> Vec<String> {
    let mut profile = profile();
    let ids: Vec<_> = frames.iter().map(|f| profile.intern(f.clone())).collect();
    let node = profile.stack(&ids, false);
    profile.add(node, 1, 1);
    let labels = profile.labels();
    ids.iter().map(|&id| labels[id].to_owned()).collect()
}

#[test]
fn namesakes_are_numbered_within_their_module() {
    let labels = labels_of(&[
        namesake(900, Some("tpm"), Some(0x25)),
        namesake(900, Some("tpm"), None),
        namesake(100, Some("tpm"), None),
        namesake(500, None, None),
    ]);
    assert_eq!(
        labels,
        ["show#2+0x25 [tpm]", "show#2 [tpm]", "show#1 [tpm]", "show"]
    );
}

#[test]
fn a_namesake_without_hits_changes_no_label() {
    let mut profile = profile();
    let [seen, unseen] = [2, 1].map(|key| profile.intern(namesake(key, None, None)));
    profile.stack(&[unseen], false);
    let node = profile.stack(&[seen], false);
    profile.add(node, 0, 1);
    assert_eq!(&profile.labels()[seen], "show");
}

#[test]
fn only_a_new_value_moves_the_revision() {
    let mut profile = profile();
    let node = profile.stack(&[], false);
    let before = profile.revision();
    profile.add(node, 0, 0);
    assert_eq!(profile.revision(), before);
    profile.add(node, 0, u64::MAX);
    profile.add(node, 0, 1);
    assert_ne!(profile.revision(), before);
    assert_eq!(profile.total(0), u64::MAX);
}

proptest! {
    #[test]
    fn the_tree_holds_what_a_map_of_stacks_holds(
        hits in prop::collection::vec(
            (prop::collection::vec("[a-c]", 0..5), any::<bool>(), 0..2usize, 1..1000u64),
            0..60,
        )
    ) {
        let mut profile = profile();
        let mut expected = [BTreeMap::new(), BTreeMap::new()];
        for (names, cut, metric, value) in hits {
            let ids: Vec<_> = names.iter().map(|name| profile.intern(Frame::kernel(name))).collect();
            let node = profile.stack(&ids, cut);
            profile.add(node, metric, value);
            *expected[metric].entry((names, cut)).or_insert(0) += value;
        }
        let mut path = Vec::new();
        for (metric, expected) in expected.iter().enumerate() {
            let found: BTreeMap<_, _> = profile.stacks(metric).map(|(node, value)| {
                let cut = profile.path(node, &mut path);
                let names: Vec<_> = path.iter().map(|&id| profile.frame(id).name.clone()).collect();
                ((names, cut), value)
            }).collect();
            prop_assert_eq!(&found, expected);
            prop_assert_eq!(profile.total(metric), expected.values().sum::<u64>());
        }
        let distinct: BTreeSet<_> = expected.iter().flat_map(BTreeMap::keys).collect();
        prop_assert_eq!(profile.stack_count(), distinct.len());
    }

    #[test]
    fn labels_keep_the_order_of_keys_and_hide_them(
        keys in prop::collection::btree_set(any::<u64>(), 2..12)
    ) {
        let frames: Vec<_> = keys.iter().rev().map(|&key| namesake(key, None, None)).collect();
        let expected: Vec<_> = (1..=keys.len()).rev().map(|rank| format!("show#{rank}")).collect();
        prop_assert_eq!(labels_of(&frames), expected);
    }
}

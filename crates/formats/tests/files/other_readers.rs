//! What is written must mean the same to inferno's folded reader and to an XML parser.

use std::collections::BTreeSet;
use std::time::Duration;

use kflame_formats::svg;
use kflame_profile::{CUT_MARK, Frame, FrameKind, Metric, Normalise, Orientation, Profile};
use proptest::prelude::*;
use roxmltree::{Document, ParsingOptions};

use crate::{add, folded_of};

fn profile_of(stacks: &[(&str, bool, u64)]) -> Profile {
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    for &(stack, cut, hits) in stacks {
        let frames = Vec::from_iter(stack.split(';').map(Frame::kernel));
        add(&mut profile, &frames, cut, &[hits]);
    }
    profile
}

fn picture(profile: &Profile, orientation: Orientation) -> String {
    let mut text = Vec::new();
    let mut profile = profile.clone();
    profile.orientation = orientation;
    svg::write(&profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn parse(svg: &str) -> Document<'_> {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(svg, options).unwrap()
}

fn text_by_id(svg: &str, id: &str) -> String {
    let document = parse(svg);
    let node = document
        .descendants()
        .find(|node| node.attribute("id") == Some(id));
    node.unwrap().text().unwrap_or_default().into()
}

struct Bar {
    name: String,
    width: u64,
    fill: String,
}

fn bars(svg: &str) -> Vec<Bar> {
    let document = parse(svg);
    let groups = document.descendants().filter(|node| node.has_tag_name("g"));
    groups
        .map(|group| {
            let child = |tag| {
                group
                    .children()
                    .find(|node| node.has_tag_name(tag))
                    .unwrap()
            };
            let (name, _) = child("title").text().unwrap().rsplit_once(" (").unwrap();
            let width = child("rect").attribute(("http://github.com/jonhoo/inferno", "w"));
            Bar {
                name: name.into(),
                width: width.unwrap().parse().unwrap(),
                fill: child("rect").attribute("fill").unwrap().into(),
            }
        })
        .collect()
}

fn widths(svg: &str, name: &str) -> Vec<u64> {
    bars(svg)
        .iter()
        .filter(|bar| bar.name == name)
        .map(|bar| bar.width)
        .collect()
}

#[test]
fn folded_text_is_sorted_and_merges_cut_with_whole() {
    let profile = profile_of(&[("b;f", true, 2), ("a;f", false, 1), ("b;f", false, 3)]);
    assert_eq!(folded_of(&profile), "a;f 1\nb;f 5\n");
}

#[test]
fn orientation_chooses_which_end_is_merged() {
    let profile = profile_of(&[("a;f", true, 2), ("b;f", true, 3)]);
    let callers = picture(&profile, Orientation::Callers);
    assert_eq!(widths(&callers, "f"), [5]);
    assert_eq!(widths(&callers, CUT_MARK), [2, 3]);
    let callees = picture(&profile, Orientation::Callees);
    assert_eq!(widths(&callees, "f"), [2, 3]);
    assert_eq!(widths(&callees, CUT_MARK), [5]);
}

#[test]
fn a_longer_name_does_not_split_a_frame() {
    let profile = profile_of(&[("f", false, 1), ("f2", false, 1), ("f;g", false, 1)]);
    assert_eq!(widths(&picture(&profile, Orientation::Callees), "f"), [2]);
}

#[test]
fn the_subtitle_owns_up_to_scaling_and_loss() {
    let mut profile = profile_of(&[("f", false, 1)]);
    profile.duration = Duration::from_millis(2500);
    let accounting = &mut profile.accounting;
    (accounting.hits, accounting.every) = (1200, 10);
    (accounting.lost, accounting.missed, accounting.suspect) = (3, Some(4), 5);
    assert_eq!(
        text_by_id(&picture(&profile, Orientation::Callers), "subtitle"),
        "1,200 hits in 2.5 s; width is hits, 1 in all; 1 in 10 measured and scaled up; \
         3 lost; 4 missed; 5 suspect"
    );
}

#[test]
fn an_empty_profile_is_a_picture_that_says_so() {
    let mut profile = profile_of(&[]);
    profile.title = "<&]]>\x01".into();
    let svg = picture(&profile, Orientation::Callers);
    assert_eq!(text_by_id(&svg, "title"), r"<&]]>\x01");
    assert!(svg.contains("no hits yet"));
    assert_eq!(folded_of(&profile), "");
}

#[test]
fn colour_tells_kinds_apart_and_is_stable() {
    let core = Frame::kernel("f");
    let module = Frame {
        module: Some("tpm".into()),
        ..core.clone()
    };
    let bpf = Frame {
        kind: FrameKind::Bpf,
        module: Some("bpf".into()),
        ..core.clone()
    };
    let mut profile = profile_of(&[]);
    add(&mut profile, &[core, module, bpf], true, &[1]);
    let svg = picture(&profile, Orientation::Callers);
    let fills: BTreeSet<_> = bars(&svg).into_iter().map(|bar| bar.fill).collect();
    assert_eq!(fills.len(), 4, "three kinds and grey");
    assert_eq!(svg, picture(&profile, Orientation::Callers));
}

#[test]
fn a_comparison_is_red_and_blue() {
    let before = profile_of(&[("m;grew", false, 10), ("m;shrank", false, 30)]);
    let after = profile_of(&[("m;grew", false, 60), ("m;shrank", false, 20)]);
    let both = Profile::compare(&before, &after, Normalise::Total).unwrap();
    let bars = bars(&picture(&both, Orientation::Callees));
    let redness = |name: &str| {
        let fill = &bars.iter().find(|bar| bar.name == name).expect(name).fill;
        let parts: Vec<i32> = fill.split(['(', ',', ')']).flat_map(str::parse).collect();
        (parts[0] - parts[2]).signum()
    };
    assert_eq!(
        ["grew (+200%)", "m (same)", "shrank (-67%)"].map(redness),
        [1, 0, -1]
    );
}

#[test]
fn boxes_too_narrow_to_draw_still_count() {
    let profile = profile_of(&[
        ("a;b", false, 1_000_000),
        ("a;c", false, 1),
        ("d", false, 1),
    ]);
    let svg = picture(&profile, Orientation::Callees);
    assert_eq!(
        [widths(&svg, "all"), widths(&svg, "a")],
        [[1_000_002], [1_000_001]]
    );
}

const AWKWARD_NAME: &str =
    "[a1. #;<>&\"'\\]\\x00\\x1b\\n\\r\\t\u{85}\u{a0}\u{2028}\u{ffff}é-]{0,5}";

proptest! {
    #[test]
    fn readers_find_every_hit_and_frame_whatever_the_names(
        title in AWKWARD_NAME,
        stacks in prop::collection::vec(
            (prop::collection::vec(AWKWARD_NAME, 0..4), any::<bool>(), 1..100u64),
            1..8,
        )
    ) {
        let mut profile = profile_of(&[]);
        profile.title = title;
        // The widths of all bars add up to the hits times their depth, and the root's width.
        let (mut area, mut marked_area) = (0, 0);
        for (names, cut, hits) in &stacks {
            add(&mut profile, &Vec::from_iter(names.iter().map(Frame::kernel)), *cut, &[*hits]);
            area += hits * (1 + names.len().max(1)) as u64;
            marked_area += hits * (1 + (names.len() + usize::from(*cut)).max(1)) as u64;
        }
        let area_of = |svg: &str| bars(svg).iter().map(|bar| bar.width).sum::<u64>();

        let mut redrawn = Vec::new();
        let text = folded_of(&profile);
        inferno::flamegraph::from_reader(&mut Default::default(), text.as_bytes(), &mut redrawn)?;
        let redrawn = String::from_utf8(redrawn)?;
        prop_assert_eq!(widths(&redrawn, "all"), [profile.total(0)]);
        prop_assert_eq!(area_of(&redrawn), area);

        for orientation in [Orientation::Callers, Orientation::Callees] {
            let svg = picture(&profile, orientation);
            prop_assert_eq!(widths(&svg, "all"), [profile.total(0)]);
            prop_assert_eq!(area_of(&svg), marked_area);
        }
    }
}

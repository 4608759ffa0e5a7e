//! Round trips of any profile, and any bytes at all.

use std::time::Duration;

use kflame_formats::{ReadError, read};
use kflame_profile::{Frame, FrameKind, Metric, Normalise, Profile, SourceLine, Unit};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::saved::every_feature;
use crate::{add, contents, folded_of, foreign, gunzip, gzip, open, pprof_of};

/// Made of what either format gives a meaning to.
const PIECES: &[&str] = &[
    "a",
    "é",
    " ",
    "\t",
    "\n",
    "\0",
    "\u{a0}",
    "\u{feff}",
    ";",
    "#",
    ":",
    "1",
    ".5",
    "e3",
    "-",
    "+0x1f",
    " (inlined)",
    " [m]",
    "]",
    "\\",
    "\\x3b",
    "\\x20",
    "[no stack]",
    "[none]",
    "#kflame ",
    "_[k]",
];

fn text() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..4).prop_map(|pieces| pieces.concat())
}

prop_compose! {
    fn frame()(
        name in text(),
        module in option::of(text()),
        offset in option::of(0..40_u64),
        kind in select(&[FrameKind::Kernel, FrameKind::Bpf, FrameKind::User, FrameKind::Label][..]),
        inlined: bool,
        namesake in 0..2_u64,
        source in option::of(("[a/]{1,2}", any::<u32>())),
    ) -> Frame {
        let source = source.map(|(file, line)| SourceLine { file, line });
        Frame { name, module, offset, namesake, kind, inlined, source, site: None }
    }
}

prop_compose! {
    fn profile(largest: u64)(
        title in text(),
        nanos in 0..i64::MAX as u64,
        metrics in vec(
            (text(), select(&[Unit::Count, Unit::Millionths, Unit::Nanoseconds, Unit::Bytes][..]), option::of(text())),
            1..4,
        ),
        shown: Index,
        frames in vec(frame(), 1..6),
        stacks in vec((vec(any::<Index>(), 0..5), any::<bool>(), vec(prop_oneof![0..3_u64, 0..=largest], 3)), 0..6),
    ) -> Profile {
        let metrics = metrics.into_iter().map(|(name, unit, event)| Metric { name, unit, event });
        let mut profile = Profile::new(metrics.collect());
        let count = profile.metrics().len();
        (profile.title, profile.duration) = (title, Duration::from_nanos(nanos));
        profile.shown_metric = shown.index(count);
        for (picks, cut, values) in stacks {
            let stack: Vec<Frame> = picks.iter().map(|pick| pick.get(&frames).clone()).collect();
            add(&mut profile, &stack, cut, &values[..count]);
        }
        profile
    }
}

/// Whatever is read can be saved and read again.
fn check_any(bytes: &[u8]) {
    match read(bytes) {
        Ok(opened) => {
            let profile = opened.profile;
            assert!(profile.shown_metric < profile.metrics().len());
            assert!(!opened.warnings.concat().contains(char::is_control));
            folded_of(&profile);
            assert_eq!(
                contents(&open(pprof_of(&profile)).profile),
                contents(&profile)
            );
        }
        Err(error) => assert_eq!(error.to_string().lines().count(), 2, "{error}"),
    }
}

proptest! {
    #[test]
    fn pprof_keeps_everything(profile in profile(u64::MAX)) {
        prop_assert_eq!(contents(&open(pprof_of(&profile)).profile), contents(&profile));
    }

    #[test]
    fn folded_text_reads_back_as_written(profile in profile(1 << 40), is_comparison: bool) {
        let profile = match is_comparison {
            true => Profile::compare(&profile, &profile, Normalise::None).unwrap(),
            false => profile,
        };
        let text = folded_of(&profile);
        let opened = match read(text.as_bytes()) {
            // Lone frames with such names as `a:` cannot be told from a log.
            Err(ReadError::UnknownText(_) | ReadError::Empty) if !text.contains(';') => return Ok(()),
            result => result.unwrap(),
        };
        prop_assert_eq!(folded_of(&opened.profile), &*text);
        prop_assert_eq!(opened.warnings, [""; 0]);
        prop_assert_eq!(opened.profile.comparison.is_some(), is_comparison);
    }

    #[test]
    fn any_bytes_are_read_or_refused(bytes in vec(any::<u8>(), 0..200), pieces in vec(select(PIECES), 0..40)) {
        check_any(&bytes);
        check_any(&gzip(&bytes));
        check_any((pieces.concat() + " 1").as_bytes());
    }

    #[test]
    fn damaged_files_are_read_or_refused(
        which in 0..6_usize,
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
        cut in option::of(any::<Index>()),
    ) {
        let mut bytes = match which {
            0 => pprof_of(&every_feature()),
            1 => gunzip(&pprof_of(&every_feature())),
            2 => foreign::file("ms", "f", &[foreign::sample([4, 3, 2, 1], 3)]),
            3 => include_bytes!("../fixtures/function-graph.txt").into(),
            4 => include_bytes!("../fixtures/bpftrace-new.txt").into(),
            _ => folded_of(&every_feature()).into(),
        };
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        check_any(&bytes[..cut.map_or(bytes.len(), |it| it.index(bytes.len()))]);
    }
}

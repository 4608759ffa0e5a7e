//! Files that are cut off or corrupt.

use kflame_perfdata::{Options, read_bytes};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::writer::Writer;
use crate::written::small;
use crate::{open, shared, warns};

const SMALL_FILES: [&str; 3] = [
    "perf.data.lost_samples-4.4",
    "perf.data.piped.header_features_aligned-6.12",
    "sleep.compressed.data",
];

fn samples(bytes: &[u8]) -> Option<u64> {
    let profile = read_bytes(bytes, &Options::default()).ok()?.profile;
    let accounting = &profile.accounting;
    let metrics = (0..profile.metrics().len()).step_by(2);
    assert_eq!(
        metrics.map(|it| profile.total(it)).sum::<u64>(),
        accounting.counted
    );
    assert_eq!(
        accounting.hits,
        accounting.counted.saturating_add(accounting.lost)
    );
    Some(accounting.counted)
}

#[test]
fn every_prefix_warns_and_gives_what_it_holds() {
    let bytes = small(Writer::big_endian()).file();
    let mut counts = Vec::new();
    for length in 0..bytes.len() {
        let opened = read_bytes(&bytes[..length], &Options::default());
        assert_eq!(opened.is_ok(), length >= 184, "{length}");
        if let Ok(opened) = opened {
            assert!(warns(&opened, "cut off"), "{length}");
            counts.push(opened.profile.total(0));
        }
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2]);
}

#[test]
fn a_longer_prefix_of_a_real_file_never_gives_less() {
    for name in SMALL_FILES {
        let Some(bytes) = shared(name) else { return };
        let lengths = (0..bytes.len()).step_by(13);
        let counts = Vec::from_iter(lengths.map(|length| samples(&bytes[..length])));
        assert!(counts.is_sorted(), "{name}");
        assert_eq!(counts.last(), Some(&samples(&bytes)), "{name}");
    }
}

#[test]
fn a_killed_perf_leaves_its_samples() {
    let Some(mut bytes) = shared("perf.data.callgraph-3.8") else {
        return;
    };
    let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    bytes.truncate(word(40) + word(48));
    bytes[48..56].fill(0);
    let opened = open(&bytes);
    assert!(warns(&opened, "perf was killed"), "{:?}", opened.warnings);
    assert_eq!(opened.profile.total(0), 1768);
    assert_eq!(opened.profile.metrics()[0].to_string(), "samples of cycles");

    let empty = open(&Writer::default().file());
    assert_eq!(empty.warnings, ["the recording holds no samples"]);
}

#[test]
fn the_accounting_balance_whatever_is_overwritten() {
    let written = [Writer::default(), Writer::big_endian()].map(|it| small(it).file());
    for bytes in written
        .into_iter()
        .chain(SMALL_FILES.into_iter().filter_map(shared))
    {
        let value = prop_oneof![Just(0), Just(u64::MAX), 0..100u64, any::<u64>()];
        let changes =
            prop::collection::vec((any::<Index>(), any::<bool>(), 1..=8usize, value), 1..8);
        let mut runner = TestRunner::new(ProptestConfig::with_cases(600));
        let outcome = runner.run(&changes, |changes| {
            let mut bytes = bytes.clone();
            for (place, in_header, size, value) in changes {
                let at = place.index(if in_header { 400 } else { bytes.len() - 8 }) & !1;
                bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
            }
            samples(&bytes);
            Ok(())
        });
        outcome.unwrap();
    }
}

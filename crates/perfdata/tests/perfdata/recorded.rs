//! Other people's recordings.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use kflame_perfdata::records::{Reader, Sample, kind};
use kflame_perfdata::{MAGIC_BYTES, Options, is_perf_data, read_profile};
use kflame_profile::FrameKind;

use crate::{open, shared, stacks, warns};

const FILES: &[(&str, &[(&str, u64)])] = &[
    ("perf.data.callgraph-3.8", &[("cycles", 1768)]),
    ("perf.data.callgraph_and_branch-3.8", &[("cycles", 1856)]),
    ("perf.data.branch-4.14", &[("cycles:ppp", 13)]),
    ("perf.data.branch_stack_spec", &[("rc4", 8)]),
    (
        "perf.data.intel_pt-4.14",
        &[("intel_pt//", 0), ("cycles", 15)],
    ),
    (
        "perf.data.lost_samples-4.4",
        &[
            ("cycles:pp", 97),
            ("instructions:pp", 80),
            ("branch-instructions:pp", 14),
        ],
    ),
    (
        "perf.data.i686-3.4",
        &[
            ("cycles", 147),
            ("instructions", 155),
            ("cache-references", 116),
            ("cache-misses", 89),
            ("branches", 95),
            ("branch-misses", 101),
        ],
    ),
    (
        "perf.data.piped.header_features_aligned-6.12",
        &[("cycles:u", 9)],
    ),
    ("sleep.compressed.data", &[("cycles:P", 8)]),
    ("fibo.compressed2.pipe.data", &[("cycles:P", 547)]),
];

#[test]
fn each_event_has_its_listed_samples() {
    for &(name, expected) in FILES {
        let Some(bytes) = shared(name) else { return };
        assert!(is_perf_data(&bytes[..MAGIC_BYTES]));
        let opened = open(&bytes);
        let profile = &opened.profile;
        let metrics = profile.metrics().iter().enumerate();
        let counts = metrics
            .filter(|(_, metric)| metric.name == "samples")
            .map(|(index, metric)| (metric.event.as_deref().unwrap(), profile.total(index)));
        assert_eq!(Vec::from_iter(counts), expected, "{name}");
        assert!(profile.total(profile.shown_metric) > 0, "{name}");
        let total: u64 = expected.iter().map(|it| it.1).sum();
        assert_eq!(profile.accounting.counted, total, "{name}");
        let is_whole = !warns(&opened, "damaged") && !warns(&opened, "cut off");
        assert!(is_whole, "{name}: {:?}", opened.warnings);
    }
}

#[test]
fn a_pipe_gives_what_the_file_does() {
    for &(name, _) in FILES {
        let Some(bytes) = shared(name) else { return };
        let (start, rest) = bytes.split_at(MAGIC_BYTES);
        let (reader, mut writer) = io::pipe().unwrap();
        let piped = std::thread::scope(|scope| {
            scope.spawn(move || writer.write_all(rest));
            read_profile(
                File::from(OwnedFd::from(reader)),
                start,
                &Options::default(),
            )
        });
        let (piped, whole) = (piped.unwrap().profile, open(&bytes).profile);
        let metric = whole.shown_metric;
        assert_eq!(stacks(&piped, metric), stacks(&whole, metric), "{name}");
    }
}

#[test]
fn other_machines_get_no_names_from_this_one() {
    for &(name, _) in FILES {
        let Some(bytes) = shared(name) else { return };
        let opened = open(&bytes);
        let mut code = opened.profile.frames().iter();
        let named = code.find(|it| it.kind == FrameKind::Kernel && it.name != "[unknown]");
        assert_eq!(named, None, "{name}");
        if opened.profile.labels().iter().any(|it| it == "[unknown]") && name.contains("3.8") {
            assert!(warns(&opened, "recorded kernel (build id "), "{name}");
        }
    }
}

#[test]
fn losses_and_throttles_are_in_the_accounting() {
    let Some(bytes) = shared("perf.data.lost_samples-4.4") else {
        return;
    };
    let accounting = open(&bytes).profile.accounting;
    assert_eq!(
        (accounting.hits, accounting.counted, accounting.lost),
        (193, 191, 2)
    );
    let Some(bytes) = shared("perf.data.branch_stack_spec") else {
        return;
    };
    assert_eq!(open(&bytes).profile.accounting.throttled, 2);
}

#[test]
fn branch_stacks_have_their_listed_entries() {
    for (name, expected) in [
        ("perf.data.callgraph_and_branch-3.8", 29_696),
        ("perf.data.branch-4.14", 416),
        ("perf.data.branch_stack_spec", 128),
    ] {
        let Some(bytes) = shared(name) else { return };
        let mut reader = Reader::open(io::Cursor::new(bytes)).unwrap();
        let mut entries = 0;
        while let Some((header, record)) = reader.next_record().unwrap() {
            if record.kind == kind::SAMPLE {
                entries += Sample::parse(&record, &header.events)
                    .unwrap()
                    .branches()
                    .count();
            }
        }
        assert_eq!(entries, expected, "{name}");
    }
}

//! The saved format.

use std::time::Duration;

use kflame_profile::{
    Accounting, CallCost, Comparison, Frame, FrameKind, Metric, Normalise, Orientation, Profile,
    SourceLine, TargetHits, Unit,
};

use crate::{add, contents, folded_of, gunzip, open, pprof_of, refusal};

/// Never to be written again: it stands for the files that users have saved.
const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.pb.gz");

const KERNEL_ADDRESS: u64 = 0xffff_ffff_8123_4560;

fn frame(name: &str, kind: FrameKind, module: Option<&str>) -> Frame {
    Frame {
        kind,
        module: module.map(Into::into),
        ..Frame::kernel(name)
    }
}

fn at(file: &str, line: u32, frame: Frame) -> Frame {
    let file = file.into();
    Frame {
        source: Some(SourceLine { file, line }),
        ..frame
    }
}

/// What the fixture holds.
pub fn every_feature() -> Profile {
    let mut metrics = Vec::new();
    for (name, unit, event) in [
        ("calls", Unit::Count, None),
        ("time", Unit::Nanoseconds, None),
        ("size", Unit::Bytes, None),
        ("period", Unit::Millionths, Some("cycles:k")),
    ] {
        metrics.extend([name.into(), format!("{name} before")].map(|name| Metric {
            name,
            unit,
            event: event.map(Into::into),
        }));
    }
    let mut profile = Profile::new(metrics);
    profile.title = "cost of <tpm> & \"friends\"\x1b".into();
    profile.duration = Duration::new(12, 345_678_901);
    profile.shown_metric = 2;
    profile.orientation = Orientation::Callers;
    profile.driver = ["tpm".into(), "crb_send".into()].into();
    profile.comparison = Some(Comparison {
        normalise: Normalise::Time,
        scales: vec![0.1 + 0.2, 2.0, 1.0, 1.0 / 3.0],
    });
    #[allow(clippy::needless_update, reason = "later fields are not in the file")]
    let accounting = Accounting {
        hits: 100,
        counted: 60,
        lost: 10,
        skipped: 30,
        missed: Some(1),
        remembered: 2,
        audited: 3,
        audit_mismatches: 4,
        suspect: 5,
        failed_reads: 6,
        left_out: 7,
        throttled: 8,
        damaged_files: 11,
        gaps: 12,
        multiplexed_counters: 13,
        backend: "fentry".into(),
        transport: "ring".into(),
        every: 9,
        targets: vec![TargetHits {
            name: "tpm_transmit".into(),
            counted: 60,
        }],
        ..Accounting::default()
    };
    profile.accounting = accounting;
    profile.call_costs = vec![CallCost {
        function: "tpm_transmit".into(),
        by: Some("pid=1".into()),
        metric: "time".into(),
        every: 9,
        lock: Some(kflame_profile::Lock {
            name: Some("tpm_mutex".into()),
            kind: "mutex".into(),
        }),
        spans: Some(Default::default()),
        calls: 4,
        pair_products: 2.5,
        total: 9000,
        own: 800,
        sum: 8000,
        max: u64::MAX,
        histogram: vec![(3, 1), (1024, 2), (u64::MAX, 1)].into(),
        running_share: Some(0.7),
    }];

    let driver = |name| frame(name, FrameKind::Kernel, Some("tpm"));
    let inlined = |name| Frame {
        inlined: true,
        ..driver(name)
    };
    let offset = |offset, frame| Frame {
        offset: Some(offset),
        ..frame
    };
    let namesake = |distance| Frame {
        namesake: KERNEL_ADDRESS + distance,
        ..Frame::kernel("show")
    };
    let whole = [
        frame("comm=cat", FrameKind::Label, None),
        frame("read", FrameKind::User, Some("libc.so.6")),
        offset(0, Frame::kernel("vfs_read")),
        at("tpm.c", 120, offset(0x25, driver("tpm_transmit"))),
        at("tpm.c", 80, inlined("tpm_try_transmit")),
        at("tpm.h", 0, inlined("tpm_msleep")),
    ];
    let program = frame("bpf_prog_0123456789abcdef_f", FrameKind::Bpf, None);
    let awkward = Frame::kernel("a;b <&\">\n é 3");
    add(
        &mut profile,
        &whole,
        false,
        &[1, 2, 30, 40, 5, 6, 1_500_000, 8],
    );
    add(&mut profile, &whole[4..], true, &[2, 0, 50]);
    add(&mut profile, &[namesake(64), program], false, &[3, 0, 0, 7]);
    add(&mut profile, &[namesake(0), awkward], true, &[4, 0, 9]);
    add(&mut profile, &[], false, &[5, 0, 11]);
    add(&mut profile, &[], true, &[6, 0, 0, 0, 0, u64::MAX - 6]);
    profile
}

/// What [`VERSION_1`] was saved from. Spans and locks came later.
fn features_of_version_1() -> Profile {
    let mut profile = every_feature();
    for cost in &mut profile.call_costs {
        (cost.spans, cost.lock) = (None, None);
    }
    profile
}

#[test]
fn the_first_version_still_opens_whole() {
    let opened = open(VERSION_1);
    assert_eq!(opened.warnings, [""; 0]);
    assert!(opened.names_its_metrics);
    assert_eq!(
        contents(&opened.profile),
        contents(&features_of_version_1())
    );
    assert_eq!(opened.profile.total(5), u64::MAX);
    assert_eq!(
        folded_of(&opened.profile),
        "[no stack] 0 11\n\
         comm=cat;read [libc.so.6];vfs_read+0x0;tpm_transmit+0x25 [tpm];\
         tpm_try_transmit (inlined) [tpm];tpm_msleep (inlined) [tpm] 80 30\n\
         show#1;a\\x3bb <&\">\\x0a é\\x203 0 9\n\
         show#2;bpf_prog_0123456789abcdef_f 14 0\n\
         tpm_try_transmit (inlined) [tpm];tpm_msleep (inlined) [tpm] 0 50\n"
    );
}

#[test]
fn the_first_versions_names_for_normalising_are_still_known() {
    for (name, normalise) in [
        ("total", Normalise::Total),
        ("time", Normalise::Time),
        ("calls", Normalise::Calls),
        ("none", Normalise::None),
    ] {
        let read = serde_json::from_value::<Normalise>(name.into());
        assert_eq!(read.unwrap(), normalise);
    }
}

#[test]
fn every_feature_survives_a_round_trip() {
    let profile = every_feature();
    let saved = pprof_of(&profile);
    for bytes in [gunzip(&saved), saved] {
        assert_eq!(contents(&open(bytes).profile), contents(&profile));
    }
}

#[test]
fn a_profile_without_metrics_gains_one() {
    let opened = open(pprof_of(&Profile::new(Vec::new())));
    assert_eq!(opened.profile.metrics(), [Metric::count("count")]);
}

#[test]
fn no_address_is_saved() {
    let elsewhere = |address| {
        let mut profile = Profile::new(vec![Metric::count("hits")]);
        for namesake in [address, address + 64] {
            let frame = Frame {
                namesake,
                ..Frame::kernel("show")
            };
            add(&mut profile, &[frame], false, &[1]);
        }
        pprof_of(&profile)
    };
    assert_eq!(elsewhere(KERNEL_ADDRESS), elsewhere(1));
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    let start = bytes.windows(old.len()).position(|it| it == old.as_bytes());
    bytes[start.expect(old)..][..old.len()].copy_from_slice(new.as_bytes());
}

#[test]
fn a_newer_version_is_read_as_far_as_it_can_be() {
    let mut bytes = gunzip(VERSION_1);
    replace(&mut bytes, r#""version":1"#, r#""version":7"#);
    replace(&mut bytes, r#""callers""#, r#""spirals""#);
    replace(&mut bytes, r#""driver""#, r#""novels""#);
    let opened = open(bytes);
    assert!(opened.warnings[0].contains("a newer kflame saved it (format 7"));
    assert!(opened.warnings[1].contains("`orientation`"));
    let mut expected = features_of_version_1();
    expected.orientation = Orientation::Callees;
    expected.driver.clear();
    assert_eq!(contents(&opened.profile), contents(&expected));
}

#[test]
fn a_cut_off_file_gives_the_stacks_before_the_cut() {
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    for n in 0..2000_u64 {
        let frames = [n % 47, n / 47].map(|it| Frame::kernel(format!("f{it}")));
        add(&mut profile, &frames, false, &[n * n + 1]);
    }
    let (saved, whole) = (pprof_of(&profile), folded_of(&profile));
    let opened = open(&saved[..saved.len() * 3 / 4]);
    assert!(opened.warnings[0].contains("cut off"));
    assert!((1000..2000).contains(&opened.profile.stack_count()));
    let is_real = |line| whole.lines().any(|it| it == line);
    assert!(folded_of(&opened.profile).lines().all(is_real));
    for length in [2, 12, 200] {
        assert!(refusal(&saved[..length]).contains("cut off"));
    }
}

#[test]
fn folded_text_merges_with_the_pprof_of_the_same_run() {
    let mut run = Profile::new(vec![Metric::count("count")]);
    let frames = every_feature().portable_frames();
    let bare = |frame: Frame| Frame {
        source: None,
        ..frame
    };
    let frames: Vec<Frame> = frames.into_iter().skip(1).map(bare).collect();
    add(&mut run, &frames, false, &[3]);
    add(&mut run, &[], false, &[1]);
    let mut merged = open(pprof_of(&run)).profile;
    merged.merge(&open(folded_of(&run)).profile);
    assert_eq!((merged.stack_count(), merged.total(0)), (2, 8));
}

//! pprof files as other programs lay them out, built field by field.

use kflame_profile::{FrameKind, Metric, Unit};
use prost::encoding::{bytes, uint64};

use crate::{folded_of, gzip, open, refusal};

const KERNEL: u64 = 0xffff_ffff_8100_0000;

fn numbers(fields: &[(u32, u64)]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for (tag, number) in fields {
        uint64::encode(*tag, number, &mut encoded);
    }
    encoded
}

pub fn nested(tag: u32, inside: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &inside, &mut encoded);
    encoded
}

pub fn sample(locations: impl IntoIterator<Item = u64>, value: i64) -> Vec<u8> {
    let mut fields: Vec<_> = locations.into_iter().map(|id| (1, id)).collect();
    fields.push((2, value as u64));
    nested(2, numbers(&fields))
}

pub fn location(id: u64, mapping: u64, address: u64, functions: &[u64]) -> Vec<u8> {
    let mut fields = numbers(&[(1, id), (2, mapping), (3, address)]);
    for &function in functions {
        fields.extend(nested(4, numbers(&[(1, function), (2, 10 * function)])));
    }
    nested(4, fields)
}

/// Locations 1 to 4, a function 2 called `inner`, and whatever else is given.
pub fn file(unit: &str, inner: &str, more: &[Vec<u8>]) -> Vec<u8> {
    let kernel = "[kernel.kallsyms]_text";
    let module = "/lib/modules/6.1/snd-hda.ko.xz";
    let strings = [
        "", "cpu", unit, "/bin/app", kernel, module, "main", inner, "app.c",
    ];
    let parts = [
        nested(1, numbers(&[(1, 1), (2, 2)])),
        more.concat(),
        nested(3, numbers(&[(1, 1), (2, 0x40_0000), (4, 0x1000), (5, 3)])),
        nested(3, numbers(&[(1, 2), (2, KERNEL), (4, KERNEL), (5, 4)])),
        nested(3, numbers(&[(1, 3), (2, KERNEL + 0x1000), (5, 5)])),
        location(1, 1, 0x40_0010, &[2, 1]),
        location(2, 2, KERNEL + 0x20, &[]),
        location(3, 3, KERNEL + 0x1030, &[]),
        location(4, 0, KERNEL + 0x5000, &[]),
        nested(5, numbers(&[(1, 1), (2, 6), (4, 8)])),
        nested(5, numbers(&[(1, 2), (3, 7), (4, 8)])),
        strings.map(|it| nested(6, it.into())).concat(),
        numbers(&[(99, 1)]),
    ];
    parts.concat()
}

#[test]
fn lines_and_addresses_become_frames() {
    let more = [
        sample([4, 3, 2, 1], 3),
        location(9, 1, 0x40_0040, &[]),
        sample([9], 1),
    ];
    let profile = open(file("milliseconds", "inner", &more)).profile;
    assert_eq!(profile.metrics(), [Metric::new("cpu", Unit::Nanoseconds)]);
    assert_eq!(
        folded_of(&profile),
        "[unknown]+0x1040 [app] 1000000\n\
         main [app];inner (inlined) [app];[unknown]+0x20;[unknown]+0x30 [snd_hda];[unknown] 3000000\n"
    );
    let source = profile.frames()[1].source.as_ref().unwrap();
    assert_eq!((&*source.file, source.line), ("app.c", 20));
    use FrameKind::{Kernel, User};
    let kinds: Vec<_> = profile.frames().iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [User, User, Kernel, Kernel, Kernel, User]);
}

#[test]
fn units_are_converted() {
    for (name, unit, total) in [
        ("us", Unit::Nanoseconds, 2_000),
        ("seconds", Unit::Nanoseconds, 2_000_000_000),
        ("bytes", Unit::Bytes, 2),
        ("kilobytes", Unit::Bytes, 2048),
        ("objects", Unit::Count, 2),
    ] {
        let profile = open(file(name, "f", &[sample([1], 2)])).profile;
        assert_eq!((profile.metrics()[0].unit, profile.total(0)), (unit, total));
    }
    let overflowing = open(file("hours", "f", &[sample([1], i64::MAX)]));
    assert!(overflowing.warnings[0].contains("64 bits"));
}

#[test]
fn negative_values_are_left_out_with_a_warning() {
    let opened = open(file("count", "f", &[sample([1], i64::MIN), sample([2], 4)]));
    assert_eq!(opened.profile.total(0), 4);
    assert!(opened.warnings[0].starts_with("left out 1 negative value;"));
}

/// Files that Google's pprof reads, though they are not as its specification asks. Each holds
/// `main;inner 5`.
pub fn irregular_files() -> Vec<Vec<u8>> {
    let whole = |mapping| {
        let more = [
            location(8, mapping, 0, &[1]),
            location(9, mapping, 0, &[2]),
            sample([9, 8], 5),
        ];
        file("count", "inner", &more)
    };
    vec![
        whole(77),
        [whole(0), vec![0; 64]].concat(),
        [numbers(&[(40, 1)]), nested(41, vec![1]), whole(0)].concat(),
    ]
}

#[test]
fn irregular_files_are_read() {
    for bytes in irregular_files() {
        assert_eq!(folded_of(&open(bytes).profile), "main;inner 5\n");
    }
}

#[test]
fn bad_ids_are_errors() {
    let uses = |location| [location, sample([9], 1)].concat();
    for (more, cause) in [
        (sample([77], 1), "location 77, which"),
        (uses(location(9, 1, 0, &[77])), "function 77, which"),
        (numbers(&[(14, 77)]), "string 77, which"),
        (location(1, 1, 0, &[]), "location 1 twice"),
        (location(0, 1, 0, &[]), "has no id"),
        (
            nested(2, numbers(&[(2, 1), (2, 1)])),
            "2 values for 1 sample type",
        ),
    ] {
        let text = refusal(file("count", "f", &[more]));
        assert!(text.contains(cause), "{text}");
    }
}

#[test]
fn a_cut_that_takes_the_names_is_an_error() {
    let whole = file("count", "f", &[sample([1], 1)]);
    assert!(refusal(&whole[..whole.len() - 50]).contains("cut off"));
    let packed = gzip(whole);
    assert!(refusal(&packed[..packed.len() - 50]).contains("cut off"));
}

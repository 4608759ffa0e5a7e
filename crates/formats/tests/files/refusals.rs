//! Files of other kinds, and files past the limits.

use std::io::{self, BufReader, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use kflame_formats::{ReadError, limits, read, svg};

use crate::foreign::{file, location, nested, sample};
use crate::{gzip, open, refusal};

#[test]
fn other_formats_are_named() {
    let mut picture = Vec::new();
    svg::write(&open("a;b 1").profile, &mut picture).unwrap();
    let noise: Vec<u8> = (1..9000_u32)
        .map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8)
        .collect();
    let cases: [(&[u8], &str); 9] = [
        (&picture, "an SVG picture"),
        (b"<!DOCTYPE html>\n<p>width 3\n</p>", "an HTML page"),
        (b"{\n  \"hits\": 3\n}\n", "JSON"),
        (b"[{\"ph\":\"X\"}]", "JSON"),
        (
            b"cat 12 [000] 5.000001: 1 cycles:\n\tffffffff81000000 f+0x1 ([kernel.kallsyms])\n\n",
            "perf script",
        ),
        (
            b"  cat 12 5.000001: 250000 cpu-clock:  7f00 read+0x1 (/lib/libc.so.6)\n",
            "perf script",
        ),
        (b"@[\n    f+1\n    g+2\n]: 12\n", "bpftrace"),
        (b"\x7fELF\x02\x01\x01\0", "an ELF file"),
        (&gzip(b"PERFILE2h\0\0\0"), "a gzipped perf.data"),
    ];
    for (bytes, seems) in cases {
        let text = refusal(bytes);
        assert!(
            text.starts_with("it seems") && text.contains(seems),
            "{seems}: {text}"
        );
    }
    for bytes in [
        noise,
        gzip([0; 100_000]),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".into(),
    ] {
        assert!(refusal(bytes).starts_with("it is not text"));
    }
}

#[test]
fn names_that_look_like_other_formats_are_still_names() {
    for text in [
        "<svg>;a 1\n",
        "PERFILE2;a 1\n",
        "{\"a\"};b 1\n",
        "\x01\x02\0;\x1b[2J 1\n",
        "Hello\x01 1\n",
        "hahahaha\x01 1\n",
    ] {
        assert_eq!(open(text).profile.total(0), 1, "{text:?}");
    }
}

#[test]
fn a_wrong_checksum_is_an_error() {
    let mut packed = gzip("a 1\n");
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert!(refusal(packed).contains("gzip data is damaged"));
}

fn limit_met(input: impl Read) -> limits::Limit {
    match read(BufReader::new(input)).map(drop) {
        Err(ReadError::PastLimit { limit, .. }) => limit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_line_without_end_is_refused() {
    assert_eq!(limit_met(io::repeat(b'a')), limits::LINE);
}

#[test]
fn a_gzip_bomb_is_refused() {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(&nested(99, vec![1; 1 << 20])).unwrap();
    let mebibyte = packer.finish().unwrap();
    let bomb = [gzip(file("count", "f", &[])), mebibyte.repeat(2000)].concat();
    assert_eq!(limit_met(&bomb[..]), limits::EXPANSION);
}

#[test]
fn depth_is_limited() {
    let line = |depth: usize| format!("a 1\n{}f 1\n", "f;".repeat(depth - 1));
    assert_eq!(open(line(limits::DEPTH.most)).profile.total(0), 2);
    let text = refusal(line(limits::DEPTH.most + 1));
    assert!(text.starts_with("at line 2 it is past the limit of 65,536 frames"));

    let more = [location(9, 1, 0, &[1; 300]), sample([9; 300], 1)];
    assert_eq!(limit_met(&file("count", "f", &more)[..]), limits::DEPTH);
}

#[test]
fn a_small_pprof_file_cannot_ask_for_much_memory() {
    let one_name_many_times = [location(9, 1, 0, &[2; 1000]), sample([9], 1)];
    let bytes = file("count", &"n".repeat(1 << 20), &one_name_many_times);
    assert_eq!(limit_met(&bytes[..]), limits::NAMES);

    let bytes = file("count", "f", &vec![nested(1, vec![8, 1]); 5000]);
    assert_eq!(limit_met(&bytes[..]), limits::METRICS);

    let claims_a_terabyte = b"\x32\x80\x80\x80\x80\x80\x20";
    let bytes = [&file("count", "f", &[])[..], claims_a_terabyte].concat();
    assert_eq!(limit_met(&bytes[..]), limits::PPROF_STRING);
}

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
    let cases: [(&[u8], &str); 14] = [
        (&picture, "an SVG picture"),
        (b"<!DOCTYPE html>\n<p>width 3\n</p>", "an HTML page"),
        (b"{\n  \"hits\": 3\n}\n", "JSON"),
        (b"[{\"ph\":\"X\"}]", "JSON"),
        (
            b"  sh-12 [000] 5.000001: sched_waking: comm=a pid=3\n",
            "no stacks",
        ),
        (
            b"Attaching 1 probe...\n\n@[cat]: 12\n@[dd]: 3\n",
            "bpftrace",
        ),
        (
            b"# tracer: function\n sh-1 [000] 5.000001: f <-g\n",
            "ftrace",
        ),
        (b"\x17\x08Dtracing6\0", "trace-cmd report"),
        (b"# Overhead  Symbol\n  12.5%  f 3\n", "perf report"),
        (b"threadcreate profile: total 2\n2 @ 0x10\n", "pprof -proto"),
        (
            b"heap profile: 1: 8 [1: 8] @ heap/1048576\n# NumGC = 0\n",
            "pprof -proto",
        ),
        (
            &[0_u64, 3, 0, 10_000, 0].map(u64::to_le_bytes).concat(),
            "gperftools",
        ),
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
fn logs_and_tables_are_no_profiles() {
    for text in [
        "[    0.000000] CPUs 4\n[    0.100000] node 0\n",
        "Jan  2 03:04:05 host sshd[7]: port 22\n",
        "2031-01-02 03:04:05;retries 3\n",
        "took 12\nit failed; giving up\nthe end\n",
        "name, calls\nread, 12\nwrite, 3\n",
        "name;calls\nread;12\n",
        "cpu0 1 2 3 4\ncpu1 5 6 7 8\n",
        "1 2\n3 4\n",
        "threads: 4\nretries: 3\n",
        "size = 4\n",
        "int f(void) {\n  g();\n}\n",
        "ffffffff81000000 T _text\nffffffff81000010 T start\n",
    ] {
        assert!(
            refusal(text).starts_with("it is text, but no profile"),
            "{text}"
        );
    }
    let log = "the disk has not answered for 12\n".repeat(2000);
    let endless = log.as_bytes().chain(io::repeat(b'\n'));
    assert!(matches!(
        read(BufReader::new(endless)),
        Err(ReadError::UnknownText(_))
    ));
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

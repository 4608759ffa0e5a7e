//! Folded text as people have it.

use std::io::BufReader;

use kflame_profile::{FrameKind, Metric, Normalise, Profile, Unit};

use crate::{folded_of, gzip, open, refusal};

const PLAIN: &str = "main;café 7\nmain;operator new(unsigned long) 12\n";

fn again(bytes: impl AsRef<[u8]>) -> String {
    let opened = open(bytes);
    assert_eq!(opened.warnings, [""; 0]);
    folded_of(&opened.profile)
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_way_of_saving_it_reads_the_same() {
    let marked = format!("\u{feff}{PLAIN}");
    let forms = [
        PLAIN.replace('\n', "\r\n").into(),
        PLAIN.replace('\n', " \t\n\n  \n# note 5\n").into(),
        PLAIN.replace(" 7", "\t7").replace(" 12", "   12.0").into(),
        PLAIN
            .replace(" 12", " 5\n\u{feff}main;operator new(unsigned long) 7e0")
            .into(),
        PLAIN.trim_end().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        marked.into(),
    ];
    for form in forms {
        assert_eq!(again(&form), PLAIN, "{form:?}");
        assert_eq!(again(gzip(&form)), PLAIN, "{form:?}");
    }
    let opened = open(PLAIN);
    assert_eq!(opened.profile.metrics(), [Metric::count("count")]);
    assert!(!opened.names_its_metrics);
}

#[test]
fn other_encodings_and_line_ends_are_refused_and_not_guessed() {
    let latin1 = "a 1\ncafé 7\n".chars().map(|c| c as u8).collect();
    for (bytes, cause) in [
        (latin1, "not text at line 2,"),
        (PLAIN.replace('\n', "\r").into(), "not text at line 1,"),
        (utf16(PLAIN, u16::to_le_bytes), "not text,"),
        (utf16(PLAIN, u16::to_be_bytes), "not text,"),
    ] {
        let text = refusal(bytes);
        assert!(text.contains(cause) && text.contains("iconv"), "{text}");
    }
}

#[test]
fn nothing_is_lost_between_buffers() {
    let text = format!("\u{feff}{}bad\r\n", "a;😀😀 1\r\n".repeat(20_001));
    for bytes in [utf16(&text, u16::to_le_bytes), text.into()] {
        let opened = kflame_formats::read(BufReader::with_capacity(7, &bytes[..])).unwrap();
        assert_eq!(folded_of(&opened.profile), "a;😀😀 20001\n");
        assert!(opened.warnings[0].starts_with("line 20002 "));
    }
}

#[test]
fn digits_end_a_name_unless_every_line_has_two_counts() {
    assert_eq!(
        again("a;worker 3 12\na;worker 3 1\nb 2\na;worker 3 1\n"),
        "a;worker\\x203 14\nb 2\n"
    );
    assert_eq!(again("worker 3\t12\n"), "worker\\x203 12\n");

    let text = "a;b 3 12\na;worker 3 0 5\na;b 1 1\nc 2.5 0\n";
    assert_eq!(again(text), "a;b 4 13\na;worker\\x203 0 5\nc 2.5 0\n");
    let comparison = open(text).profile.comparison.unwrap();
    assert_eq!(comparison.normalise, Normalise::None);

    let nearly = open("a 1 2\n".repeat(9) + "b 3");
    assert!(nearly.profile.comparison.is_none());
    assert!(nearly.warnings[0].contains("line 10 does not"));
}

#[test]
fn a_comparison_is_written_scaled() {
    let [before, after] = ["a 1\nb 3\n", "a 1\nc 1\n"].map(|it| open(it).profile);
    let both = Profile::compare(&before, &after, Normalise::Total).unwrap();
    assert_eq!(folded_of(&both), "a 0.5 1\nb 1.5 0\nc 0 1\n");
}

#[test]
fn fractions_are_exact() {
    let text = "a 0.1\na .2\nb 1.5e3\nc 25E-6\nd 3\ne 0.0000015\n";
    assert_eq!(again(text), "a 0.3\nb 1500\nc 0.000025\nd 3\ne 0.000002\n");
    assert_eq!(open(text).profile.metrics()[0].unit, Unit::Millionths);
    let largest = format!("a {}\n", u64::MAX);
    assert_eq!(again(&largest), largest);
    assert!(open(largest.repeat(2)).warnings[0].contains("64 bits"));

    let huge = open("a 1e15\nb 2.6\n");
    assert_eq!(folded_of(&huge.profile), "a 1000000000000000\nb 3\n");
    assert!(huge.warnings[0].contains("rounded"));
}

#[test]
fn bad_lines_are_reported_by_number() {
    let good = "a 1\n".repeat(3);
    let opened = open(good + "\nb\x1b\nc -1\nd 1e99\ne 1,234\nf 1e-9\ng NaN\n12\n");
    assert_eq!(folded_of(&opened.profile), "a 3\n");
    assert_eq!(
        opened.warnings,
        [
            r"line 5 is not a stack followed by a count: `b\x1b`",
            "line 6 has a negative count: `c -1`",
            "line 7 has a count too large for 64 bits: `d 1e99`",
            "line 8 has a comma in its count (write 1234 or 1.5): `e 1,234`",
            "line 9 has a count below a millionth: `f 1e-9`",
            "left out 7 of 10 lines",
        ]
    );
    assert!(refusal("# notes\nhello there\n").contains("line 2 is not a stack"));
}

#[test]
fn an_empty_file_is_refused() {
    for text in ["", "\n\n\n\n\n", "# nothing\n", "\u{feff}"] {
        assert!(refusal(text).starts_with("it holds no stacks"));
    }
}

#[test]
fn lone_frames_and_stacks_among_banners_are_read() {
    for line in [
        "vfs_read 3\n",
        "std::map<int, long>::at(int const&, char) const [a.out] 3\n",
        "run (app.py:12) 3\n",
        "[no stack] 3\n",
    ] {
        assert_eq!(again(line), line);
    }
    let opened = open("$ sudo profile -f 5\nWARNING: no symbols\n^C\ncat;read 3\n$\n");
    assert!(folded_of(&opened.profile).contains("cat;read 3\n"));
}

#[test]
fn frames_are_taken_apart_only_if_they_read_the_same() {
    let text = "[stack cut];f+0x25 (inlined) [tpm];g+0x0A;a\\x2db;c\\x3bd\\x01;\
                bpf_prog_0123456789abcdef_x;bpf_prog_load;read [libc.so.6] 1\n";
    assert_eq!(again(text), text);
    let profile = open(text).profile;
    let frames = profile.frames();
    let names: Vec<&str> = frames.iter().map(|it| &*it.name).collect();
    assert_eq!(names[1..5], ["f", "g+0x0A", "a\\x2db", "c;d\x01"]);
    assert_eq!((frames[1].offset, frames[1].inlined), (Some(0x25), true));
    assert_eq!(frames[1].module.as_deref(), Some("tpm"));

    use FrameKind::{Bpf, Kernel, Label, User};
    let kinds = [0, 1, 5, 6, 7].map(|index| frames[index].kind);
    assert_eq!(kinds, [Label, Kernel, Bpf, Kernel, User]);
    let marked = open("main;run_[j];vfs_read_[k] 1\n").profile;
    let kinds: Vec<_> = marked.frames().iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [User, User, Kernel]);
}

#[test]
fn empty_frames_and_stacks_keep_their_counts() {
    assert_eq!(
        again(";a; b;;c; 1\n 2\n[no stack] 3\n"),
        "[no stack] 5\na;b;[unnamed];c 1\n"
    );
}

#[test]
fn a_cut_off_gzip_gives_its_whole_lines() {
    let text: String = (0..3000).map(|n| format!("main;f{n} 1000\n")).collect();
    let packed = gzip(text);
    for length in packed.len() / 2..packed.len() / 2 + 12 {
        let opened = open(&packed[..length]);
        assert_eq!(opened.warnings.len(), 1);
        assert!(opened.warnings[0].contains("cut off"));
        let stacks = opened.profile.stack_count() as u64;
        assert!(stacks > 1000);
        assert_eq!(opened.profile.total(0), stacks * 1000);
    }
}

#[test]
fn inferno_reads_a_comparison_with_the_same_totals() {
    let [before, after] = ["m;a 10\nm;b 30\n", "m;a 60\nm;b 20\n"].map(|it| open(it).profile);
    let both = Profile::compare(&before, &after, Normalise::Total).unwrap();
    let (text, mut svg) = (folded_of(&both), Vec::new());
    inferno::flamegraph::from_reader(&mut Default::default(), text.as_bytes(), &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert!(svg.contains("<title>all (80 samples"), "{svg}");
    assert!(
        svg.contains("<title>a (60 samples, 75.00%; +50.00%)"),
        "{svg}"
    );
}

#[test]
fn infernos_own_differential_text_is_read() {
    let (before, after, mut text) = (&b"m;a 1\nm;b 3\n"[..], &b"m;a 6\nm;c 2\n"[..], Vec::new());
    inferno::differential::from_readers(Default::default(), before, after, &mut text).unwrap();
    assert_eq!(again(text), "m;a 1 6\nm;b 3 0\nm;c 0 2\n");
}

//! Cases that no recording at hand has.

use kflame_profile::{FrameKind, Unit};

use crate::writer::Field::{Bytes, U64};
use crate::writer::{IN_KERNEL, IN_USER, KERNEL, USER, Writer};
use crate::{assert_stacks, open, warns};

const PROGRAM: u64 = 0xffff_ffff_c000_0000;

pub fn small(mut writer: Writer) -> Writer {
    writer
        .build_id(USER, "/opt/old", &[0xab; 20])
        .kernel_at(0xffff_ffff_8100_0000)
        .map(
            0,
            KERNEL,
            [PROGRAM + 0x1000, 0x1000, 0],
            "/lib/snd-hda.ko.xz",
        )
        // One CPU's buffer, and then another's that holds what came between.
        .sample(20, &[IN_USER, 0x1010])
        .sample(40, &[IN_KERNEL, PROGRAM + 0x1008, IN_USER, 0x1010, 0x5000])
        .round()
        .comm(10, "before")
        .map(11, USER, [0x1000, 0x1000, 0], "/opt/old")
        .comm(30, "after")
        .map(31, USER, [0x1000, 0x1000, 0], "/opt/new")
        .map(32, USER, [0x5000, 0x1000, 0x5000], "//anon")
        .round();
    writer
}

#[test]
fn both_byte_orders_are_read_in_time_order() {
    for writer in [Writer::default(), Writer::big_endian()] {
        let opened = open(&small(writer).file());
        let after = "after;[unknown] [anonymous];[unknown] [new];[unknown] [snd_hda]";
        assert_stacks(&opened, &[("before;[unknown] [old]", 1), (after, 1)]);
        let (profile, period) = (&opened.profile, &opened.profile.metrics()[1]);
        assert_eq!(period.to_string(), "period of cpu-clock");
        assert_eq!((period.unit, profile.total(1)), (Unit::Nanoseconds, 500));
        assert_eq!(profile.duration.as_nanos(), 20);
        assert!(warns(
            &opened,
            &format!("/opt/old (build id {})", "ab".repeat(20))
        ));
    }
}

#[test]
fn bpf_code_is_named_by_what_lay_there_at_the_time() {
    let (first, second) = ("bpf_prog_0123456789abcdef_a", "bpf_prog_fedcba9876543210_b");
    let mut writer = Writer::default();
    for time in [15, 25, 35, 36] {
        writer.sample(time, &[IN_KERNEL, PROGRAM + 4]);
    }
    writer.comm(1, "x").ksymbol(10, PROGRAM, 0, first);
    writer
        .ksymbol(20, PROGRAM, 1, first)
        .ksymbol(30, PROGRAM, 0, second);
    let opened = open(&writer.file());
    let (first, second) = (format!("x;{first}"), format!("x;{second}"));
    assert_stacks(&opened, &[(&first, 1), ("x;[unknown]", 1), (&second, 2)]);
    let frames = opened.profile.frames().iter();
    assert_eq!(frames.filter(|it| it.kind == FrameKind::Bpf).count(), 2);
}

#[test]
fn a_loss_that_perf_reports_again_counts_once() {
    let mut writer = small(Writer::default());
    writer.stamped(50, 2, 0, &[U64(0), U64(30)]);
    writer.stamped(51, 13, 0, &[U64(4)]);
    writer.stamped(0, 13, 0, &[U64(32)]);
    let accounting = open(&writer.file()).profile.accounting;
    assert_eq!(
        (accounting.hits, accounting.counted, accounting.lost),
        (38, 2, 36)
    );
}

fn packed(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    zstd_safe::compress(&mut packed, plain, 1).unwrap();
    packed
}

#[test]
fn compressed_records_may_be_split_anywhere() {
    let mut plain = Writer::default();
    for time in 1..=10_000 {
        plain.sample(time, &[IN_USER, 0x1010]);
    }
    for piece_bytes in [7, 60_000] {
        let mut writer = Writer::default();
        for piece in packed(&plain.data).chunks(piece_bytes) {
            writer.raw(81, 0, &[Bytes(piece)]);
        }
        assert_stacks(
            &open(&writer.file()),
            &[(":7;[unknown] [unmapped]", 10_000)],
        );
    }
}

#[test]
fn a_compression_bomb_is_stopped() {
    // A frame header, then blocks that each repeat one byte 128 Ki times.
    let mut bomb = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x48];
    bomb.extend([0x02, 0, 0x10, 0xff].repeat(1000));
    let mut writer = small(Writer::default());
    let opened = open(&writer.raw(81, 0, &[Bytes(&bomb)]).file());
    assert!(warns(&opened, "expands over"), "{:?}", opened.warnings);
    assert_eq!(opened.profile.total(0), 2);
}
